// Package httpquota keeps every replica of a service inside a third party's
// API quota: no 429, with almost all of the quota used.
//
// A [Limiter] matches each outgoing call to its [Rule]s and charges all of
// them in one atomic step, in a [Store] that the replicas share. When there is
// no room, the call fails with a [*QuotaError] or waits its turn, as its [Mode]
// says. What the provider answers, such as a 429 or a remaining count, reaches
// every replica.
//
// Start with [New] and [Limiter.Client]. Use [Limiter.Acquire] for work that is
// not HTTP.
//
// # Words
//
//   - A rule says which calls count, how they are partitioned, and their limits.
//   - A limit is one constraint, such as 100 in any minute.
//   - A bucket is a rule's state for one partition: one token, shop or user.
//   - A pause is a stop that the provider or an operator ordered.
//   - A replica is one Limiter.
//
// # Patterns
//
// A pattern is "[METHOD ]host[:port][/path][?name]", much as for [net/http.ServeMux]:
//
//	api.github.com                 every path, method and port
//	GET api.github.com/search/     a subtree, with /search itself
//	POST slack.com/api/chat.post   one path
//	api.example.com/users/{id}     {id} is one segment, {rest...} all that remain
//	example.com/upload?upload_id   calls that have that query parameter
//	{shop}.myshopify.com           {shop} is one label of the host
//	*.example.com                  any subdomain
//	*                              any host
//
// Patterns see the request's URL, not its Host field. Every rule that matches
// applies, and a call that matches none passes untouched.
package httpquota
