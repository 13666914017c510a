package egress

import (
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cordon/cordon/core/internal/audit"
)

// route is the local address that stands for one credential's URL. It has a port
// of its own, so that paths are the same on both sides.
type route struct {
	*Credential
	gateway     *Gateway
	port        uint16
	standIn     string
	firstSecret string
}

func (r *route) localURL() string {
	return "http://" + localhost(r.port).String() + r.url.EscapedPath()
}

func (r *route) serve(c *client) { r.gateway.web().serve(c, r.request) }

func (r *route) request(w http.ResponseWriter, in *http.Request) {
	g := r.gateway
	if reason := r.refuses(in); reason != "" {
		g.record(audit.Refusal, "request", r.target.String(), reason)
		explain(w, http.StatusForbidden, fmt.Sprintf("the sandbox may not send this request to %s: %s", r.target, reason))
		return
	}
	secret, err := r.secret(g.options.Environ)
	g.record(audit.Connection, "request", r.target.String(), strings.TrimSpace(in.Method+" "+failure(err)))
	if err != nil {
		explain(w, http.StatusBadGateway, "the host cannot read the secret for "+r.URL+"; `cordon log` there says why")
		return
	}
	masked := newMask(w, secret)
	defer masked.finish()
	// A transport follows no redirect, so the secret goes to this origin alone.
	relay(masked, in, &httputil.ReverseProxy{
		Transport: g.transports().routes,
		Rewrite:   func(p *httputil.ProxyRequest) { r.rewrite(p.Out, secret) },
		ModifyResponse: func(answer *http.Response) error {
			masked.header(answer.Header) // the header of an upgrade bypasses the writer
			r.localise(answer.Header)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if in.Context().Err() == nil { // the error may quote what the server sent
				g.record(audit.Connection, "request", r.target.String(), in.Method+" "+masked.text(failure(err)))
			}
			explainFailure(w, r.target, err)
		},
	})
}

// refuses says why a request must not get the secret, if there is a reason.
func (r *route) refuses(in *http.Request) string {
	sent := in.Header.Get(r.Header)
	if subtle.ConstantTimeCompare([]byte(sent[max(0, len(sent)-len(r.standIn)):]), []byte(r.standIn)) != 1 {
		return fmt.Sprintf("its %s header does not hold this sandbox's $%s", r.Header, r.KeyEnv)
	}
	method, path := strings.ToUpper(in.Method), in.URL.Path
	base := strings.TrimSuffix(r.url.Path, "/")
	switch {
	case method == http.MethodTrace || method == "TRACK" || method == http.MethodConnect:
		return method + " never gets a secret"
	case len(r.Methods) > 0 && !slices.Contains(r.Methods, in.Method):
		return fmt.Sprintf("the credential does not list the method; to allow it, add to the credential: methods = [%.20q]", method)
	case !strings.HasPrefix(path, "/"):
		return "it has no path"
	case (base != "" || len(r.Paths) > 0) && ambiguous(path):
		return fmt.Sprintf("a server could read the path %.200q as another one", path)
	case !bothSpellings(in.URL, func(path string) bool { return strings.HasPrefix(path+"/", base+"/") }):
		return fmt.Sprintf("the path %.200q lies outside the credential's url, %s", path, r.URL)
	case len(r.Paths) > 0 && !bothSpellings(in.URL, r.listsPath):
		return fmt.Sprintf("the credential does not list the path; to allow it, add to the credential: paths = [%.200q]", path)
	}
	return ""
}

func (r *route) listsPath(path string) bool {
	return slices.ContainsFunc(r.Paths, func(pattern string) bool {
		if strings.HasSuffix(pattern, "/") && pattern != "/" {
			pattern += "**"
		}
		return doublestar.MatchUnvalidated(pattern, path)
	})
}

// bothSpellings tests a path as it is read by servers that take %2F for a slash,
// and by those that do not.
func bothSpellings(u *url.URL, test func(string) bool) bool {
	kept, err := url.PathUnescape(strings.NewReplacer("%2F", "%252F", "%2f", "%252F").Replace(u.EscapedPath()))
	return err == nil && test(u.Path) && test(kept)
}

// ambiguous reports whether some server would resolve, cut or decode the path further.
func ambiguous(path string) bool {
	if strings.Contains(path, "//") || strings.ContainsFunc(path, func(r rune) bool { return r < ' ' || strings.ContainsRune(`\%;?#`, r) }) {
		return true
	}
	return slices.ContainsFunc(strings.Split(path, "/"), func(segment string) bool {
		return segment != "" && strings.Trim(segment, ". ") == ""
	})
}

func (r *route) rewrite(out *http.Request, secret string) {
	out.URL.Scheme, out.URL.Host, out.URL.User, out.Host = r.url.Scheme, r.target.String(), nil, r.target.authority(r.url)
	// The url's own query is not the sandbox's to change: it may say read_only=true.
	if r.url.RawQuery != "" {
		query := out.URL.Query()
		for name, values := range r.url.Query() {
			query[name] = values
		}
		out.URL.RawQuery = query.Encode()
	}
	for name, values := range out.Header {
		if slices.ContainsFunc(values, func(value string) bool { return strings.Contains(value, r.standIn) }) {
			delete(out.Header, name)
		}
	}
	// With these, a server may act on another method or path than the one checked.
	for _, name := range []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Original-Url", "X-Rewrite-Url"} {
		out.Header.Del(name)
	}
	if !strings.EqualFold(out.Header.Get("Upgrade"), "websocket") {
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	}
	out.Header.Del("Accept-Encoding")
	out.Header.Set(r.Header, r.prefix+secret)
}

// localise keeps a redirect within the origin on this route.
func (r *route) localise(header http.Header) {
	to, err := url.Parse(header.Get("Location"))
	if err != nil || to.Scheme != r.url.Scheme {
		return
	}
	if t, err := urlTarget(to); err == nil && t == r.target {
		to.Scheme, to.Host = "http", localhost(r.port).String()
		header.Set("Location", to.String())
	}
}
