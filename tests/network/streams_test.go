package network

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

// The server answers none of the requests until all of them are open.
func TestAThousandStreamsFromInside(t *testing.T) {
	const streams = 1000
	node := testenv.Need(t, "node")
	harness.EachBackend(t, func(t *testing.T, backend string) {
		var open atomic.Int32
		all := make(chan struct{})
		s, server := newSite(t, backend, harness.Ordinary()), plainServer(t, func(w http.ResponseWriter, r *http.Request) {
			if open.Add(1) == streams {
				close(all)
			}
			select {
			case <-all:
				hello(w, r)
			case <-r.Context().Done():
			}
		})
		s.policy("hosts = [%q]", server.address)
		s.Write("work/streams.js", `const proxy = new URL(process.env.HTTP_PROXY), [path, count] = process.argv.slice(2)
			const headers = {"Proxy-Authorization": "Basic " + btoa(proxy.username + ":" + proxy.password)}
			let answered = 0
			for (let i = 0; i < count; i++)
				require("http").get({host: proxy.hostname, port: proxy.port, path, headers, agent: false},
					answer => answer.on("data", text => answered += text == "hello\n"))
			process.on("exit", () => console.log(answered, "answered"))`)
		s.sh(fmt.Sprintf("NODE_USE_ENV_PROXY= %s streams.js %s/ %d", node, server.URL, streams), toolFlags(t, node)...).
			Expect(0, fmt.Sprint(streams, " answered"))
	})
}
