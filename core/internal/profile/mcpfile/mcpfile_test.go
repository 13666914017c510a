package mcpfile

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func load(t *testing.T, text string) (*File, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "mcp.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path, strings.NewReplacer("{user}", `a"b`).Replace)
}

func server(fields string) string { return `{"mcpServers": {"db": {` + fields + `}}}` }

func TestAFileAsPeopleSaveIt(t *testing.T) {
	const clean = "{\n\"mcpServers\": {\"db\": {\"command\": \"{user}\", \"timeout\": 600000}}\n}\n"
	for _, text := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n")} {
		if f, err := load(t, text); err != nil || f.Text != `{"mcpServers":{"db":{"command":"a\"b","timeout":600000}}}`+"\n" {
			t.Errorf("%q gave %+v, %v", text, f, err)
		}
	}
}

func TestFaultsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                                           "not JSON",
		"\xff\xfe{\x00}\x00":                         "not UTF-8",
		"{\n\"mcpServers\": {},\n}":                  "mcp.json:3: the MCP file is not JSON",
		`{"servers": {}}`:                            `no object "mcpServers"`,
		`{"mcpServers": {"../x": {}}}`:               "needs a name",
		`{"mcpServers": {"db": null}}`:               "is not an object",
		server(``):                                   `needs a "command"`,
		server(`"Command": "x"`):                     `must be written "command"`,
		server(`"url": "https://example.com"`):       `"type": "http"`,
		server(`"command": "x", "args": "-y"`):       `wrong type (string) in "args"`,
		server(`"command": "x", "env": {"A;B": ""}`): "not the name of a variable",
		server(`"command": "x", "env": {"A": null}`): `null in "env"`,
		strings.Repeat(" ", MaxSize) + "{}":          "1 MiB",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q gave %v, want %q", text, err, want)
		}
	}
}

func TestLiteralSecretsAreRefusedAndNotShown(t *testing.T) {
	const secret = "hunter2hunter2hunter2"
	for _, fields := range []string{
		`"env": {"SUPABASE_ACCESS_TOKEN": "@"}`, `"env": {"PGPASSWORD": "@"}`, `"env": {"SERVICE_ROLE_KEY": "@"}`, `"env": {"apiKey": "@"}`,
		`"env": {"TOKEN": "${TOKEN:-@}"}`, `"env": {"ANY": "sbp_@"}`, `"env": {"DATABASE_URL": "postgres://me:@@db/app"}`,
		`"args": ["--access-token", "@"]`, `"args": ["--api-key=@"]`, `"args": ["--header", "Authorization: Bearer @"]`,
		`"args": ["--dsn=postgres://me:@@db/app"]`, `"args": ["-c", "API_KEY=@ server"]`, `"args": ["https://example.com/mcp?a=b&token=@"]`,
		`"headers": {"Authorization": "Bearer @"}`, `"headers": {"X-API-Key": "@"}`, `"oauth": {"clientSecret": "@"}`,
	} {
		_, err := load(t, server(`"command": "x", `+strings.Replace(fields, "@", secret, 1)))
		if err == nil || !strings.Contains(err.Error(), "credentials") || strings.Contains(err.Error(), secret) {
			t.Errorf("%s gave %v", fields, err)
		}
	}
	for _, fields := range []string{
		`"env": {"SUPABASE_ACCESS_TOKEN": "${KEY}", "MAX_TOKENS": "4096", "SORT_KEY": "created_at", "USE_TOKEN": "false"}`,
		`"env": {"GOOGLE_APPLICATION_CREDENTIALS": "/srv/keys/2024.json", "TOKEN_URL": "https://example.com/token"}`,
		`"env": {"DATABASE_URL": "postgres://me:${PASSWORD}@db/app"}`, `"headers": {"Authorization": "Bearer ${KEY}"}`,
		`"args": ["-y", "@supabase/mcp-server-supabase@0.5.1", "--read-only", "--project-ref=abcdefghijklmnopqrst", "--no-token", "--verbose"]`,
		`"args": ["--header", "Authorization: Bearer ${KEY}", "--access-token", "${KEY}", "https://example.com/mcp?token=${KEY}"]`,
	} {
		if _, err := load(t, server(`"command": "x", `+fields)); err != nil {
			t.Errorf("%s gave %v", fields, err)
		}
	}
}

func TestALauncherExpandsAsExpandDoesAndRunsNothingElse(t *testing.T) {
	values := map[string]string{"A": `a  'b' "$(echo c)" *`}
	for _, text := range []string{
		"", "plain", "${A}", "x${A}y${A}", "${UNSET:-d e}", "${A:-d}", `${UNSET:-it's "$(echo x)" \}`, "$A `echo x` $(echo x) ' \" \\ \n ;", "${", "${}", "}{",
	} {
		s := Server{Command: "sh", Args: []string{"-c", `printf '%s|%s' "$1" "$B"`, "sh", text}, Env: map[string]string{"A": "new", "B": text}}
		cmd := exec.Command("/bin/sh", "-c", s.Launcher())
		cmd.Env = []string{"PATH=/usr/bin:/bin", "A=" + values["A"]}
		want := Expand(text, func(name string) string { return values[name] })
		if got, err := cmd.Output(); err != nil || string(got) != want+"|"+want {
			t.Errorf("%q gave %q, %v; want %q twice", text, got, err, want)
		}
	}
}
