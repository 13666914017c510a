package egress

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/net/http/httpguts"

	"github.com/cordon/cordon/core/config"
)

const maxSecretSize = 16 << 10

// Credential is a checked config.Credential.
type Credential struct {
	// URL is shown without its query.
	URL      string
	Header   string
	FromEnv  string
	FromFile string
	URLEnv   string
	KeyEnv   string
	Methods  []string
	Paths    []string
	Origin   config.Origin

	prefix string
	url    *url.URL
	target Target
}

// addCredential adds one of layer's credentials, in place of any with its url_env.
func (p *Plan) addCredential(layer config.Layer, index int, path func(config.Item) (string, error)) (err error) {
	in, key := layer.Credentials[index], "credentials."+strconv.Itoa(index)
	at := func(field string) config.Origin { return layer.Origin(key + "." + field) }
	c := Credential{
		Header: in.Header, FromEnv: in.FromEnv, URLEnv: in.URLEnv, KeyEnv: in.KeyEnv, Paths: in.Paths,
		Origin: layer.Origin(key), prefix: in.Prefix,
	}
	if err := c.setURL(in.URL); err != nil {
		return at("url").Errorf("the credential's url %v", err).Fix(`write it like url = "https://api.example.com"`)
	}
	switch {
	case !httpguts.ValidHeaderFieldName(in.Header) || strings.EqualFold(in.Header, "Host") || strings.EqualFold(in.Header, "Proxy-Authorization"):
		return at("header").Errorf("the credential for %s needs the name of a header, not %q", c.URL, in.Header).
			Fix(`write header = "x-api-key", or header = "Authorization" with prefix = "Bearer "`)
	case !httpguts.ValidHeaderFieldValue(in.Prefix):
		return at("prefix").Errorf("the prefix %q cannot stand in a header", in.Prefix).Fix("remove its control characters")
	case (in.FromEnv == "") == (in.FromFile == ""):
		return c.Origin.Errorf("the credential for %s needs one source", c.URL).Fix("set either from_env or from_file")
	case in.FromEnv != "" && !isVariable(in.FromEnv): // not quoted: it may be the secret itself
		return at("from_env").Errorf("from_env is not the name of a variable").Fix(`write it like from_env = "EXAMPLE_API_KEY"`)
	case !isVariable(in.URLEnv):
		return at("url_env").Errorf("the credential for %s needs url_env", c.URL).
			Fix(`name the variable from which the client takes its address, like url_env = "EXAMPLE_BASE_URL"`)
	case !isVariable(in.KeyEnv) || in.KeyEnv == in.URLEnv:
		return at("key_env").Errorf("the credential for %s needs a key_env that differs from url_env", c.URL).
			Fix(`name the variable from which the client takes its key, like key_env = "EXAMPLE_API_KEY"`)
	}
	for _, method := range in.Methods {
		if !httpguts.ValidHeaderFieldName(method) || method == "*" {
			return at("methods").Errorf("%q is not an HTTP method", method).Fix(`write methods = ["GET", "POST"], or leave it out to allow all`)
		}
		c.Methods = append(c.Methods, strings.ToUpper(method))
	}
	for _, pattern := range in.Paths {
		if !strings.HasPrefix(pattern, "/") || !doublestar.ValidatePattern(pattern) {
			return at("paths").Errorf("%q is not a pattern of paths", pattern).Fix(`write paths = ["/v1/messages", "/v1/files/**"]`)
		}
	}
	if in.FromFile == "" {
		p.secretNames = append(p.secretNames, in.FromEnv)
	} else if c.FromFile, err = path(layer.Item(key+".from_file", in.FromFile)); err != nil {
		return err
	}
	p.Credentials = append(slices.DeleteFunc(p.Credentials, func(old Credential) bool { return old.URLEnv == c.URLEnv }), c)
	return nil
}

func (c *Credential) setURL(text string) (err error) {
	if c.url, err = url.Parse(text); err != nil || c.url.Scheme != "https" && c.url.Scheme != "http" {
		return errors.New("does not start with https://, or is not a URL")
	}
	if c.url.User != nil {
		return errors.New("holds a login, which belongs in from_env or from_file")
	}
	if _, err := url.ParseQuery(c.url.RawQuery); err != nil {
		return errors.New("has a malformed query")
	}
	if c.target, err = urlTarget(c.url); err != nil {
		return fmt.Errorf("has no usable host: %w", err)
	}
	if addr, _ := netip.ParseAddr(c.target.Host); c.url.Scheme == "http" && !addr.IsLoopback() && !c.target.isLocalhost() {
		return errors.New("would send the secret unencrypted: http:// is only for this host's loopback")
	}
	c.URL = c.url.Scheme + "://" + c.url.Host + c.url.EscapedPath()
	return nil
}

func urlTarget(u *url.URL) (Target, error) {
	return newTarget(u.Hostname(), cmp.Or(u.Port(), defaultPort(u)))
}

func defaultPort(u *url.URL) string {
	if u.Scheme == "https" {
		return "443"
	}
	return "80"
}

func isVariable(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r < 'A' || r > 'Z') && (r < 'a' || r > 'z')
	})
}

// secret returns the secret as it is now. No error shows any part of it.
func (c *Credential) secret(env environment) (string, error) {
	text, source, remedy := env.get(c.FromEnv), "$"+c.FromEnv, "export it where cordon starts, or use from_file"
	fail := func(problem string) (string, error) {
		return "", c.Origin.Errorf("the secret for %s is to come from %s, which %s", c.URL, source, problem).Fix("%s", remedy)
	}
	if c.FromFile != "" {
		source, remedy = c.FromFile, "put the secret alone in that file"
		var err error
		if text, err = readSmallFile(c.FromFile); err != nil {
			return fail("cannot be read: " + cmp.Or(errors.Unwrap(err), err).Error())
		}
	}
	secret := strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	switch {
	case secret == "":
		return fail("is empty or not set")
	case len(text) > maxSecretSize:
		return fail("holds more than 16 KiB")
	case strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff"):
		return fail("is UTF-16 and not UTF-8")
	case !httpguts.ValidHeaderFieldValue(secret):
		return fail("holds several lines or a control character")
	}
	return secret, nil
}

func readSmallFile(path string) (string, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", errors.New("it is not a regular file")
	}
	data, err := io.ReadAll(io.LimitReader(file, maxSecretSize+1))
	return string(data), err
}
