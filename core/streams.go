package core

import (
	"context"
	"errors"
	"io"
	"os"
	"reflect"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// nullDevice is shared by all commands, which saves opening it for each.
var nullDevice = sync.OnceValues(func() (*os.File, error) { return os.OpenFile(os.DevNull, os.O_RDWR, 0) })

// streams turns a Cmd's readers and writers into descriptors.
type streams struct {
	childEnds, ownEnds []*os.File
	feed               func()
	feedErr            atomic.Pointer[error]
	drains             []func() error
	drained            chan error
}

// StdinPipe returns a pipe to the command's input. Wait closes it.
func (c *Cmd) StdinPipe() (io.WriteCloser, error) {
	if c.Stdin != nil || c.job != nil {
		return nil, errors.New("the command's Stdin is already set")
	}
	child, own, err := c.streams.pipe(true)
	if err != nil {
		return nil, err
	}
	c.Stdin = child
	return own, nil
}

// StdoutPipe returns a pipe from the command's output. Wait closes it, so read first.
func (c *Cmd) StdoutPipe() (io.ReadCloser, error) { return c.outputPipe(&c.Stdout) }

// StderrPipe is StdoutPipe for the command's standard error.
func (c *Cmd) StderrPipe() (io.ReadCloser, error) { return c.outputPipe(&c.Stderr) }

func (c *Cmd) outputPipe(stream *io.Writer) (io.ReadCloser, error) {
	if *stream != nil || c.job != nil {
		return nil, errors.New("that stream of the command is already set")
	}
	child, own, err := c.streams.pipe(false)
	if err != nil {
		return nil, err
	}
	*stream = child
	return own, nil
}

func (s *streams) pipe(childReads bool) (child, own *os.File, err error) {
	if own, child, err = os.Pipe(); err != nil {
		return nil, nil, err
	}
	if childReads {
		child, own = own, child
	}
	s.childEnds, s.ownEnds = append(s.childEnds, child), append(s.ownEnds, own)
	return child, own, nil
}

func (s *streams) connect(c *Cmd) ([]*os.File, error) {
	stdin, inErr := s.input(c.Stdin)
	stdout, outErr := s.output(c.Stdout)
	stderr, errErr := stdout, error(nil)
	if c.Stderr == nil || !reflect.ValueOf(c.Stderr).Comparable() || c.Stderr != c.Stdout {
		stderr, errErr = s.output(c.Stderr)
	}
	return append([]*os.File{stdin, stdout, stderr}, c.ExtraFiles...), errors.Join(inErr, outErr, errErr)
}

func (s *streams) input(reader io.Reader) (*os.File, error) {
	switch reader := reader.(type) {
	case nil:
		return nullDevice()
	case *os.File:
		return reader, nil
	}
	child, own, err := s.pipe(true)
	s.feed = func() {
		defer own.Close()
		// The failure is noted before the command can see the end of its input.
		if _, err := io.Copy(own, reader); err != nil && !errors.Is(err, syscall.EPIPE) && !errors.Is(err, os.ErrClosed) {
			s.feedErr.Store(&err)
		}
	}
	return child, err
}

func (s *streams) output(writer io.Writer) (*os.File, error) {
	switch writer := writer.(type) {
	case nil:
		return nullDevice()
	case *os.File:
		return writer, nil
	}
	child, own, err := s.pipe(false)
	s.drains = append(s.drains, func() error {
		defer own.Close()
		_, err := io.Copy(writer, own)
		return err
	})
	return child, err
}

func (s *streams) startCopying() {
	if s.feed != nil {
		go s.feed()
	}
	s.drained = make(chan error, len(s.drains))
	for _, drain := range s.drains {
		go func() { s.drained <- drain() }()
	}
}

// finish waits for the end of the output, as exec.Cmd does, but not for long after
// the context or the sandbox has ended: a stray descendant may hold the pipes.
func (s *streams) finish(ctx context.Context, ended <-chan struct{}) error {
	defer s.closeOwnEnds()
	var errs []error
	for cancelled := ctx.Done(); len(errs) < len(s.drains); {
		select {
		case err := <-s.drained:
			errs = append(errs, err)
			continue
		case <-cancelled:
		case <-ended:
		}
		cancelled, ended = nil, nil
		for _, own := range s.ownEnds {
			_ = own.SetReadDeadline(time.Now().Add(stopGrace / 2))
		}
	}
	if err := s.feedErr.Load(); err != nil {
		errs = append(errs, *err)
	}
	return errors.Join(errs...)
}

func (s *streams) closeChildEnds() { closeAll(s.childEnds) }
func (s *streams) closeOwnEnds()   { closeAll(s.ownEnds) }

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}
