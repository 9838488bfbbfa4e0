package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
	"github.com/jarcoal/httpmock"
	"github.com/redis/go-redis/v9"

	"github.com/httpquota/httpquota"
	"github.com/httpquota/httpquota/internal/redistest"
	"github.com/httpquota/httpquota/quotafile"
)

// A replica is a service that the commands look at.
type replica struct {
	*httpquota.Limiter
	provider *httpmock.MockTransport
}

func newReplica(t *testing.T, file string, client redis.UniversalClient) replica {
	t.Cleanup(func() { client.Close() })
	cfg := must(quotafile.Load(file))
	cfg.StoreTimeout = time.Minute // the machine may be busy
	r := replica{must(httpquota.New(httpquota.NewRedisStore(client), cfg)), httpmock.NewMockTransport()}
	t.Cleanup(func() { r.Close() })
	r.provider.RegisterNoResponder(httpmock.NewStringResponder(http.StatusOK, ""))
	return r
}

// search makes a call that costs 3.
func (r replica) search(ctx context.Context, token string) error {
	req := must(http.NewRequestWithContext(ctx, http.MethodGet, "https://api.example.com/search/code", nil))
	req.Header.Set("Authorization", token)
	resp, err := r.Transport(r.provider).RoundTrip(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func (r replica) spend(t *testing.T, tokens ...string) {
	t.Helper()
	for _, token := range tokens {
		if err := r.search(t.Context(), token); err != nil {
			t.Fatal(err)
		}
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

// mini starts a miniredis, and names it in REDIS_URL.
func mini(t *testing.T) (*miniredis.Miniredis, *redis.Client) {
	m := miniredis.RunT(t)
	t.Setenv("REDIS_URL", "redis://"+m.Addr())
	return m, redis.NewClient(&redis.Options{Addr: m.Addr()})
}

// operate takes every command through one deployment of Redis.
func operate(t *testing.T, url string, client redis.UniversalClient) {
	file := rulesFile(t, rules)
	do := func(command string, args ...string) string {
		t.Helper()
		return cli(t, exitOK, append([]string{command, file, "--redis", url}, args...)...)
	}
	shows(t, do("status"), "^search ; - ; no recent calls", `^batch \(shadow\) ; \w{8} ; 100 per calendar day`)

	r := newReplica(t, file, client)
	r.spend(t, token, token, "other")
	const mine, other = `10 in any 1h ; \[######\.{4}\] ; 6 ; 4 ; \d\w+ ; 0 ; `, `10 in any 1h ; \[###\.{7}\] ; 3 ; 7 ; \d\w+ ; 0 ; `
	shows(t, do("status"), mine+"-$", other+"-$")

	shows(t, do("pause", "search", token, "--for", "10m"), `^Paused one bucket of rule "search" for 10m0s`)
	shows(t, do("status", "search"), mine+`(10m|\dm)\w+$`, other+"-$")
	do("pause", "search", "--for", "1h")
	err := r.search(httpquota.WithMode(t.Context(), httpquota.FailFast), "new")
	if refusal, ok := errors.AsType[*httpquota.QuotaError](err); !ok || refusal.Reason != httpquota.ReasonPaused {
		t.Errorf("a call under a paused rule: %v", err)
	}
	shows(t, do("resume", "search", token), "still paused")
	shows(t, do("resume", "search"), `^Resumed rule "search"`)
	shows(t, do("status"), mine+"-$", other+"-$")

	do("reset", "search", token)
	shows(t, do("status", "search", token), `10 in any 1h ; \[\.{10}\] ; 0 ; 10 ; -`)
	shows(t, do("status", "search", "other"), other)
	do("reset", "search")
	shows(t, do("status", "search", "other"), `10 in any 1h ; \[\.{10}\] ; 0 ; 10 ; -`)
}

func TestMiniredis(t *testing.T) {
	m, client := mini(t)
	t.Setenv("REDIS_URL", "ignored, since the flag is given")
	operate(t, "redis://"+m.Addr(), client)
}

// startRedis starts a server that has a password and no KEYS.
func startRedis(t *testing.T, args ...string) (*redistest.Server, *redis.Client) {
	s := redistest.StartWithConfig(t, "requirepass "+secret+"\nrename-command KEYS \"\"\n", args...)
	client := redis.NewClient(&redis.Options{Addr: s.Addr, Password: secret})
	t.Cleanup(func() { client.Close() })
	return s, client
}

func TestOneServer(t *testing.T) {
	t.Parallel()
	s, _ := startRedis(t)
	operate(t, "redis://:"+secret+"@"+s.Addr+"/3", redis.NewClient(&redis.Options{Addr: s.Addr, Password: secret, DB: 3}))
	shows(t, cli(t, exitRedis, "status", rulesFile(t, rules), "--redis", "redis://:not-"+secret+"@"+s.Addr), "WRONGPASS")
}

// grant makes the user "quota", with the ACL that the docs give and any further commands.
func grant(t *testing.T, admin *redis.Client, further ...string) {
	least := strings.Fields("on >" + secret + " ~{shop}:* +evalsha +eval +time +mget +exists +set +del +scan")
	must(admin.ACLSetUser(t.Context(), "quota", append(least, further...)...).Result())
}

func TestEveryCommandWorksUnderTheLeastACL(t *testing.T) {
	t.Parallel()
	s, _ := startRedis(t)
	url := "redis://quota:" + secret + "@" + s.Addr
	admin := redis.NewClient(&redis.Options{Addr: s.Addr, Password: secret})
	grant(t, admin)
	operate(t, url, admin)
	shows(t, cli(t, exitRedis, "status", rulesFile(t, rules), "--redis", url, "--namespace", "other"), "cannot use Redis.*NOPERM")
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	primary, client := startRedis(t)
	config := fmt.Sprintf("sentinel monitor main 127.0.0.1 %d 1\nsentinel auth-pass main %s\n", primary.Port, secret)
	sentinel := redistest.StartWithConfig(t, config, "--sentinel")
	url := "redis://" + sentinel.Addr + "?password=" + secret + "&master_name="
	operate(t, url+"main", client)
	cli(t, exitRedis, "status", rulesFile(t, rules), "--redis", url+"other&max_retries=-1&dialer_retries=1")
}

func TestCluster(t *testing.T) {
	t.Parallel()
	var addrs []string
	var nodes []*redis.Client
	for i := range 2 {
		bus := strconv.Itoa(redistest.FreePort(t))
		s, node := startRedis(t, "--cluster-enabled", "yes", "--cluster-port", bus)
		must(node.Do(t.Context(), "cluster", "addslotsrange", i*8192, i*8192+8191).Result())
		for _, earlier := range nodes {
			must(earlier.Do(t.Context(), "cluster", "meet", "127.0.0.1", s.Port, bus).Result())
		}
		addrs, nodes = append(addrs, s.Addr), append(nodes, node)
	}
	for _, node := range nodes {
		eventually(t, "the cluster", func() bool { return strings.Contains(node.ClusterInfo(t.Context()).Val(), "cluster_state:ok") })
	}
	// The URL names only the node that does not hold the keys.
	url := "redis://:" + secret + "@" + addrs[1-must(nodes[0].ClusterKeySlot(t.Context(), "shop").Result())/8192]
	operate(t, url, redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs, Password: secret}))
	shows(t, cli(t, exitOK, "status", rulesFile(t, rules), "--redis", url+"?addr="+addrs[0]+"&addr="+addrs[1]), "^batch")

	for _, node := range nodes {
		grant(t, node, "+cluster|shards", "+cluster|slots", "+asking")
	}
	shows(t, cli(t, exitOK, "status", rulesFile(t, rules), "--redis", strings.Replace(url, "//", "//quota", 1)), "^batch")
}

func TestStatusShowsWaitersAndTheProvidersCount(t *testing.T) {
	_, client := mini(t)
	file := rulesFile(t, rules)
	r := newReplica(t, file, client)
	for _, left := range []string{"42", "41", "40"} {
		r.provider.RegisterNoResponder(httpmock.NewStringResponder(http.StatusOK, "").
			HeaderSet(http.Header{"X-Ratelimit-Remaining": {left}, "X-Ratelimit-Reset": {"600"}}))
		r.spend(t, token)
	}
	go r.search(t.Context(), token) //nolint:errcheck // it waits until the test ends
	eventually(t, "the waiter", func() bool { return must(r.Status(t.Context(), "search", token)).Buckets[0].Waiters == 1 })

	id := must(r.Status(t.Context(), "search", token)).Buckets[0].ID
	shows(t, cli(t, exitOK, "explain", file, "GET", "api.example.com/search/", "-H", "Authorization: "+token), id[:8])
	shows(t, cli(t, exitOK, "status", file), id[:8]+` ; the provider's count ; - ; - ; 40 ; \w+ ; 1 ; -$`)
	shows(t, cli(t, exitOK, "status", file, "search", "--json"), `^\{"time":"[^"]+","rules":\[\{"name":"search","shadow":false,"paused_seconds":0,`+
		`"buckets":\[\{"id":"`+id+`","paused_seconds":0,"waiters":1,"limits":\[\{"limit":"10 in any 1h","used":9,"remaining":1,"reset_seconds":3\d{3}[.\d]*\},`+
		`.*"provider":\{"remaining":40,"reset_seconds":[56]\d\d[.\d]*\}`)
	shows(t, cli(t, exitOK, "status", file, "search", "--json", "--namespace", "other"), `"buckets":\[\]`)
}

func TestJSONKeepsAnyName(t *testing.T) {
	_, client := mini(t)
	client.Close()
	var report statusJSON
	out := cli(t, exitOK, "status", rulesFile(t, `rules: {name: "é\u202e\U000E0001"}`), "--json")
	if err := json.Unmarshal([]byte(out), &report); err != nil || report.Rules[0].Name != "é\u202e\U000E0001" {
		t.Errorf("got %s, %v", out, err)
	}
}

type writerFunc func(string)

func (f writerFunc) Write(p []byte) (int, error) {
	f(string(p))
	return len(p), nil
}

func TestWatchRefreshesThroughAnOutageUntilInterrupted(t *testing.T) {
	t.Parallel()
	m, file := miniredis.RunT(t), rulesFile(t, rules)
	ctx, interrupt := context.WithTimeout(t.Context(), time.Minute)
	defer interrupt()
	var seen []string
	stdout := writerFunc(func(string) {
		if seen = append(seen, "status"); len(seen) > 1 {
			interrupt()
		}
		m.SetError("ERR out of order")
	})
	stderr := writerFunc(func(string) {
		seen = append(seen, "error")
		m.SetError("")
	})
	code := run(ctx, []string{"status", file, "search", "--watch", "--json", "--redis", "redis://" + m.Addr()}, stdout, stderr)
	if got := strings.Join(seen, " "); code != exitOK || got != "status error status" {
		t.Errorf("exit code %d after %q", code, got)
	}
}

func TestAFailingRedisHasItsOwnExitCode(t *testing.T) {
	m, client := mini(t)
	client.Close()
	file := rulesFile(t, rules+"on_store_error: allow")
	shows(t, cli(t, exitUsage, "pause", file, "search", "--for", "0"), "use more than zero")
	m.Server().SetPreHook(func(c *server.Peer, command string, _ ...string) bool {
		refuse := strings.HasPrefix(command, "EVAL")
		if refuse {
			c.WriteError("NOPERM \x1b[2J")
		}
		return refuse
	})
	shows(t, cli(t, exitRedis, "pause", file, "search", "--for", "1m"), "NOPERM")
	m.SetError("ERR out of order")
	shows(t, cli(t, exitRedis, "status", file), "cannot use Redis")
}

func TestABadRedisURLIsNotQuoted(t *testing.T) {
	file := rulesFile(t, rules)
	for _, url := range []string{
		secret,
		"redis:",
		"http://:" + secret + "@redis.invalid",
		"redis://:" + secret + "%zz@redis.invalid",
		"redis://:" + secret + "/x@redis.invalid",
		"redis://" + secret + ".invalid#x@redis.invalid",
		"redis://:x@" + secret + ".invalid?client_name=x@redis.invalid",
		"redis://redis.invalid/" + secret,
		"redis://redis.invalid?addr=" + secret,
		"redis://redis.invalid?master_name=m&password=x&" + secret,
		"redis://redis.invalid?master_name=m&route_randomly=true",
	} {
		shows(t, cli(t, exitUsage, "status", file, "--redis", url), "the Redis URL is not valid")
	}
}
