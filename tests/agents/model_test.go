package agents_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"
)

const modelKey = "dummy-model-key-0123456789"

// model is a scripted server of Anthropic's Messages and OpenAI's Responses. It asks
// for a query, then for the result to be written to answerFile if that is set, and
// ends by quoting the result.
type model struct {
	*httptest.Server
	answerFile string

	mutex sync.Mutex
	seen  strings.Builder
}

// To this prompt the model asks for the command in place of the query.
const (
	shellPrompt  = "use the shell"
	shellCommand = `echo "made by $CORDON_USER" > "$CORDON_EXCHANGE/made"; cat ../../../.claude.json`
)

var queryResult = regexp.MustCompile(`execute_sql ran select 1 on \w+`)

func newModel(t *testing.T, answerFile string) *model {
	m := &model{answerFile: answerFile}
	m.Server = httptest.NewServer(m)
	t.Cleanup(m.Close)
	return m
}

// sent returns all that the client has told the model.
func (m *model) sent() string {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.seen.String()
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("X-Api-Key") != modelKey && r.Header.Get("Authorization") != "Bearer "+modelKey {
		http.Error(w, "wrong key", http.StatusBadRequest)
		return
	}
	content, _ := io.ReadAll(r.Body)
	body := string(content)
	m.mutex.Lock()
	m.seen.WriteString(body)
	m.mutex.Unlock()
	w.Header().Set("Content-Type", "text/event-stream")
	switch r.URL.Path {
	case "/v1/messages":
		m.messages(w, body)
	case "/v1/responses":
		responses(w, body)
	default:
		http.NotFound(w, r)
	}
}

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func event(w io.Writer, kind, fields string) {
	fmt.Fprintf(w, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", kind, fields)
}

func (m *model) messages(w io.Writer, body string) {
	results, result := strings.Count(body, `"type":"tool_result"`), queryResult.FindString(body)
	block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":`+quote("The result: ["+result+"]")+`}`, "end_turn"
	use := func(tool, input string) {
		block = fmt.Sprintf(`{"type":"tool_use","id":"toolu_%d","name":%q,"input":{}}`, results, tool)
		delta, stop = `{"type":"input_json_delta","partial_json":`+quote(input)+`}`, "tool_use"
	}
	switch {
	case !strings.Contains(body, `"name":"Write"`): // a request on the side, as for a title
	case results == 0 && strings.Contains(body, shellPrompt):
		use("Bash", `{"command":`+quote(shellCommand)+`}`)
	case results == 0:
		use("mcp__supabase__execute_sql", `{"query":"select 1"}`)
	case results == 1 && m.answerFile != "":
		use("Write", `{"file_path":`+quote(m.answerFile)+`,"content":`+quote(result)+`}`)
	}
	event(w, "message_start", fmt.Sprintf(
		`,"message":{"id":"msg_%d","type":"message","role":"assistant","model":"scripted","content":[],"usage":{"input_tokens":1,"output_tokens":1}}`, results))
	event(w, "content_block_start", `,"index":0,"content_block":`+block)
	event(w, "content_block_delta", `,"index":0,"delta":`+delta)
	event(w, "content_block_stop", `,"index":0`)
	event(w, "message_delta", `,"delta":{"stop_reason":"`+stop+`"},"usage":{"output_tokens":1}`)
	event(w, "message_stop", "")
}

func responses(w io.Writer, body string) {
	item := `{"type":"function_call","call_id":"call_1","namespace":"mcp__supabase","name":"execute_sql","arguments":` + quote(`{"query":"select 1"}`) + `}`
	if strings.Contains(body, shellPrompt) {
		item = `{"type":"custom_tool_call","call_id":"call_1","name":"exec","input":` + quote("text(await tools.exec_command({cmd: "+quote(shellCommand)+"}))") + `}`
	}
	if strings.Contains(body, `_call_output"`) {
		item = `{"type":"message","role":"assistant","content":[{"type":"output_text","text":` + quote("The result: ["+queryResult.FindString(body)+"]") + `}]}`
	}
	event(w, "response.created", `,"response":{"id":"resp_1"}`)
	event(w, "response.output_item.done", `,"item":`+item)
	event(w, "response.completed", `,"response":{"id":"resp_1"}`)
}
