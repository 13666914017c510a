// Command agent-panes is a web service that keeps one confined agent for each user in
// a tmux pane, passes prompts to it and returns its answers. See README.md.
package main

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/session"
	"github.com/cordon/cordon/plugins/builtin"
)

const maxPrompt, maxAnswer = 1 << 20, 8 << 20

func main() {
	builtin.Init() // this binary is also each pane's process
	log.Fatal(serve())
}

func serve() error {
	configFile := flag.String("config", "config.toml", "Cordon's config `file`")
	port := flag.Int("port", 8080, "the port on 127.0.0.1")
	patience := flag.Duration("wait", time.Minute, "how long a request waits for the answer")
	flag.Parse()
	token := os.Getenv("AGENT_PANES_TOKEN")
	if token == "" {
		return errors.New("set AGENT_PANES_TOKEN to the secret that callers must present")
	}
	cfg, err := config.Load(*configFile)
	if err != nil {
		return err
	}
	host, err := core.Open(core.Options{Config: cfg})
	if err != nil {
		return err
	}
	defer host.Close() //nolint:errcheck // the sessions live on
	sessions, err := session.New(host)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", *port))
	if err != nil {
		return err
	}
	fmt.Println("http://" + listener.Addr().String())

	s := &service{sessions, token, *patience}
	routes := http.NewServeMux()
	routes.Handle("POST /users/{user}/prompts", s.handler(s.ask))
	routes.Handle("GET /users/{user}/answers/{name}", s.handler(func(w http.ResponseWriter, r *http.Request, user string) error {
		return s.answer(w, r, user, r.PathValue("name"))
	}))
	routes.Handle("DELETE /users/{user}", s.handler(func(_ http.ResponseWriter, r *http.Request, user string) error {
		return sessions.Stop(r.Context(), user, session.DefaultGrace)
	}))
	return (&http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}).Serve(listener)
}

// service keeps no state, so after a restart it carries on with the same panes.
type service struct {
	sessions *session.Manager
	token    string
	patience time.Duration
}

// handler admits only the front end, which has signed the user in.
func (s *service) handler(handle func(w http.ResponseWriter, r *http.Request, user string) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+s.token)) != 1 {
			http.Error(w, "present the service's token", http.StatusUnauthorized)
			return
		}
		user, err := core.CanonicalUser(r.PathValue("user"))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		err = handle(w, r, user)
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			http.Error(w, "a prompt may have up to 1 MiB", http.StatusRequestEntityTooLarge)
		} else if errors.Is(err, session.ErrNotRunning) {
			http.Error(w, "this user's agent is not running; ask again", http.StatusNotFound)
		} else if err != nil {
			log.Printf("%s: %s", user, core.Escape(err.Error()))
			http.Error(w, "that failed; the service's log says why", http.StatusBadGateway)
		}
	}
}

func (s *service) ask(w http.ResponseWriter, r *http.Request, user string) error {
	prompt, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxPrompt))
	if err != nil {
		return err
	}
	// With Replace, a pane that runs under an earlier config makes way.
	info, err := s.sessions.Start(r.Context(), session.Request{Spec: core.Spec{User: user, Policies: []string{"agent"}}, Replace: true})
	if err != nil {
		return err
	}
	// A name for each prompt keeps a late answer from passing for the next one.
	name := rand.Text() + ".md"
	if err := s.sessions.Send(r.Context(), user, fmt.Sprintf("Request: %s\n\nWrite your answer to %s/%s", prompt, info.Exchange, name)); err != nil {
		return err
	}
	return s.answer(w, r, user, name)
}

// answer returns the file, or else where to ask for it again.
func (s *service) answer(w http.ResponseWriter, r *http.Request, user, name string) error {
	ctx, cancel := context.WithTimeout(r.Context(), s.patience)
	defer cancel()
	if _, err := s.sessions.WaitFile(ctx, user, name); errors.Is(err, context.DeadlineExceeded) {
		w.Header().Set("Location", "/users/"+user+"/answers/"+name)
		w.WriteHeader(http.StatusAccepted)
		return nil
	} else if err != nil {
		return err
	}
	text, err := s.sessions.ReadFile(user, name, maxAnswer)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = w.Write(text)
	return nil
}
