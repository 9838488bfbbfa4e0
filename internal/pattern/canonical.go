package pattern

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// A call is a method and a URL in canonical form.
type call struct {
	method, host, port, path string
	query                    string // as it is sent
}

func newCall(method string, u *url.URL) call {
	host, port := hostPort(u)
	return call{canonicalMethod(method), host, port, Path(u), u.RawQuery}
}

func canonicalMethod(method string) string {
	switch method {
	case "", http.MethodGet:
		return http.MethodGet
	default:
		return strings.ToUpper(method)
	}
}

// Host returns u's host in a form that equivalent spellings share: lower-case
// ASCII with no trailing dot, and with the port unless it is the scheme's default.
func Host(u *url.URL) string {
	host, port := hostPort(u)
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	if port == defaultPort(u.Scheme) {
		return host
	}
	return host + ":" + port
}

// hostPort returns the canonical host and port that u connects to.
func hostPort(u *url.URL) (host, port string) {
	if isPlainHost(u.Host) {
		return u.Host, defaultPort(u.Scheme)
	}
	port = cmp.Or(u.Port(), defaultPort(u.Scheme))
	for len(port) > 1 && port[0] == '0' {
		port = port[1:]
	}
	return canonicalHost(u.Hostname()), port
}

func defaultPort(scheme string) string {
	switch scheme {
	case "https":
		return "443"
	case "http":
		return "80"
	default:
		return ""
	}
}

// isPlainHost reports whether host is sure to be canonical and has no port.
func isPlainHost(host string) bool {
	for i := range len(host) {
		if c := host[i]; (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '.' && c != '-' {
			return false
		}
	}
	return !strings.HasSuffix(host, ".")
}

// canonicalHost takes a host without brackets or port.
func canonicalHost(host string) string {
	if isPlainHost(host) {
		return host
	}
	if strings.Contains(host, ":") {
		if addr, err := netip.ParseAddr(host); err == nil {
			var buf [64]byte
			if short := addr.AppendTo(buf[:0]); string(short) != host {
				return string(short)
			}
			return host
		}
	}
	// This is the conversion that net/http makes before it dials. Its cost is
	// quadratic, so it is spared names that are far too long to resolve.
	if len(host) <= MaxLength && strings.ContainsFunc(host, func(r rune) bool { return r >= utf8.RuneSelf }) {
		if ascii, err := idna.Lookup.ToASCII(host); err == nil {
			host = ascii
		}
	}
	return strings.TrimRight(strings.ToLower(host), ".")
}

// Path returns u's path in a form that equivalent spellings share. It starts
// with a slash, has "//", "." and ".." resolved, and keeps a final slash.
// Segments are unescaped, but for %2F and %25, so /a%2Fb differs from /a/b.
func Path(u *url.URL) string {
	switch {
	case u.Opaque != "":
		return clean(recode(opaquePath(u.Opaque)))
	case u.RawPath == "" && isPlainPath(u.Path):
		return u.Path
	case strings.Contains(u.RawPath, "%2F") || strings.Contains(u.RawPath, "%2f"):
		// Only here does u.Path lose track of where the segments end.
		return clean(recode(u.EscapedPath()))
	default:
		return clean(strings.ReplaceAll(u.Path, "%", "%25"))
	}
}

// isPlainPath reports whether an unescaped path is sure to be canonical.
func isPlainPath(p string) bool {
	for i := 1; i < len(p); i++ {
		if c := p[i]; c <= '/' && (c == '%' || p[i-1] == '/') {
			return false
		}
	}
	return p != "" && p[0] == '/'
}

// opaquePath returns the escaped path in a URL.Opaque of the form /path or
// //host/path, which net/http sends in place of URL.Path.
func opaquePath(opaque string) string {
	opaque, _, _ = strings.Cut(opaque, "?")
	if strings.HasPrefix(opaque, "//") {
		_, opaque = cutSegment(opaque[1:])
	}
	return opaque
}

var segmentEscaper = strings.NewReplacer("%", "%25", "/", "%2F")

// recode rewrites an escaped path so that only %2F and %25 stay escaped.
func recode(escaped string) string {
	if !strings.Contains(escaped, "%") {
		return escaped
	}
	segments := strings.Split(escaped, "/")
	for i, s := range segments {
		segments[i] = segmentEscaper.Replace(unescape(s))
	}
	return strings.Join(segments, "/")
}

// unescape takes s literally if it is not validly escaped.
func unescape(s string) string {
	if plain, err := url.PathUnescape(s); err == nil {
		return plain
	}
	return s
}

// clean is [path.Clean] for a rooted path whose final slash matters.
func clean(p string) string {
	if !strings.HasPrefix(p, "/") {
		p = "/" + p
	}
	cleaned := path.Clean(p)
	switch {
	case cleaned == "/" || !strings.HasSuffix(p, "/"):
		return cleaned
	case cleaned == p[:len(p)-1]:
		return p // spares an allocation
	default:
		return cleaned + "/"
	}
}

// cutLabel splits "a.b.c" into "c" and "a.b".
func cutLabel(host string) (label, rest string) {
	i := strings.LastIndexByte(host, '.')
	return host[i+1:], host[:max(i, 0)]
}

// cutSegment splits "/a/b/c" into "a" and "/b/c".
func cutSegment(path string) (segment, rest string) {
	for i := 1; i < len(path); i++ {
		if path[i] == '/' {
			return path[1:i], path[i:]
		}
	}
	return strings.TrimPrefix(path, "/"), ""
}
