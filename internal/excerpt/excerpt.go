// Package excerpt keeps the start of what a helper process prints, for the
// message that reports its failure.
package excerpt

import (
	"strings"
	"sync"
)

const limit = 2048

// Buffer is a writer that drops all but its first bytes. It is safe for
// concurrent use.
type Buffer struct {
	mutex sync.Mutex
	text  []byte
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.text = append(b.text, p[:min(len(p), limit-len(b.text))]...)
	return len(p), nil
}

func (b *Buffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return strings.TrimSpace(string(b.text))
}
