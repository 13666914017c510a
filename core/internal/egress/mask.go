package egress

import (
	"bytes"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	// A shorter secret is a placeholder, and would match ordinary text.
	minMaskedSize = 8
	// holdTime bounds the wait for the rest of a line that may end in part of a secret.
	holdTime = 100 * time.Millisecond
)

// mask writes a response with stars in place of a secret that the server echoed.
// What it holds back depends on the secret's length alone: if it depended on its
// text, the delay would confirm guesses one byte at a time.
type mask struct {
	http.ResponseWriter
	secret, stars []byte

	mu    sync.Mutex
	held  []byte
	timer *time.Timer
	wrote time.Time
}

func newMask(w http.ResponseWriter, secret string) *mask {
	return &mask{ResponseWriter: w, secret: []byte(secret), stars: bytes.Repeat([]byte("*"), len(secret))}
}

func (m *mask) Unwrap() http.ResponseWriter { return m.ResponseWriter }

func (m *mask) text(text string) string {
	return strings.ReplaceAll(text, string(m.secret), string(m.stars))
}

func (m *mask) header(header http.Header) {
	if len(m.secret) < minMaskedSize {
		return
	}
	secret := strings.ToLower(string(m.secret))
	for name, values := range header {
		if strings.Contains(strings.ToLower(name), secret) {
			delete(header, name)
		}
		for i, value := range values {
			values[i] = m.text(value)
		}
	}
}

func (m *mask) WriteHeader(status int) {
	m.header(m.Header())
	m.ResponseWriter.WriteHeader(status)
}

func (m *mask) Write(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.secret) < minMaskedSize {
		return m.ResponseWriter.Write(p)
	}
	data := append(m.held, p...)
	for rest := data; ; {
		at := bytes.Index(rest, m.secret)
		if at < 0 {
			break
		}
		rest = rest[at+copy(rest[at:], m.stars):]
	}
	// No secret holds a newline, so an event that ends in one is never delayed.
	cut := max(0, len(data)-len(m.secret)+1)
	cut += bytes.LastIndexByte(data[cut:], '\n') + 1
	_, err := m.ResponseWriter.Write(data[:cut])
	m.held, m.wrote = append(data[:0], data[cut:]...), time.Now()
	return len(p), err
}

// FlushError is what http.ResponseController calls.
func (m *mask) FlushError() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := http.NewResponseController(m.ResponseWriter).Flush()
	// The wait starts now, so that a client cannot use it up by reading slowly.
	m.wrote = time.Now()
	if len(m.held) > 0 && m.timer == nil {
		m.timer = time.AfterFunc(holdTime, m.expire)
	} else if len(m.held) > 0 {
		m.timer.Reset(holdTime)
	}
	return err
}

func (m *mask) expire() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.wrote) >= holdTime && m.release() {
		_ = http.NewResponseController(m.ResponseWriter).Flush()
	}
}

func (m *mask) release() bool {
	if len(m.held) == 0 {
		return false
	}
	_, _ = m.ResponseWriter.Write(m.held)
	m.held = m.held[:0]
	return true
}

// finish writes what is held back, and masks the trailers.
func (m *mask) finish() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.release()
	m.header(m.Header())
}
