package session_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/session"
	"github.com/cordon/cordon/plugins/builtin"
)

// This asks an agent in a pane for an answer. It needs tmux, and Claude Code with a login.
func Example() {
	builtin.Init()
	host, err := core.Open(core.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer host.Close() //nolint:errcheck
	sessions, err := session.New(host)
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()

	spec := core.Spec{User: "alice", Policies: []string{"claude"}, Policy: config.Policy{Exchange: "~/answers/{user}"}}
	info, err := sessions.Start(ctx, session.Request{Spec: spec})
	if err == nil {
		err = sessions.Send(ctx, "alice", "Write a greeting to "+info.Exchange+"/answer.md")
	}
	if err == nil {
		_, err = sessions.WaitFile(ctx, "alice", "answer.md")
	}
	if err != nil {
		log.Fatal(err)
	}
	answer, err := sessions.ReadFile("alice", "answer.md", 1<<20)
	fmt.Println(string(answer), err)
}
