// Package wire is the channel between core and the guest: framed messages with
// descriptors, on a unix stream socket. Text is raw bytes, since arguments need
// not be UTF-8.
package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
)

// Version changes with every change to the messages. Core and its own guest are one
// build, but a later build may join a sandbox that is still running.
const Version = 1

// Kind says what a message asks or tells.
type Kind uint8

// The requests of core, then the messages of the guest.
const (
	// Start runs a command: see Command. It gets a Reply, then each Status.
	Start Kind = iota + 1
	// Signal sends signal Value to command ID, and SignalGroup to its process group.
	Signal
	SignalGroup
	// Foreground hands the terminal to command ID.
	Foreground
	// Terminal opens a pty and starts its session leader, another guest, on the
	// socket in Files. The Reply carries both ends of the pty.
	Terminal
	// Listen and Dial ask for a TCP socket on 127.0.0.1:Value.
	Listen
	Dial
	// Accept serves the socket in Files as one more channel.
	Accept

	// Ready is the first message. Value is 1 if the canary could be opened.
	Ready
	// Reply answers request ID. Value is an errno, and Text the failed step.
	Reply
	// Status gives the wait status of command ID.
	Status
)

// Message is one frame.
type Message struct {
	Kind  Kind
	ID    uint32
	Value uint32
	// Text holds no NUL bytes.
	Text  []string
	Files []*os.File
}

// Close closes the message's files.
func (m Message) Close() {
	for _, file := range m.Files {
		file.Close()
	}
}

// Limit bounds the messages that one end accepts.
type Limit struct{ Bytes, Files int }

// What the guest accepts from core, and what core accepts from the guest.
var (
	ToGuest = Limit{Bytes: 8 << 20, Files: 250}
	ToCore  = Limit{Bytes: 4 << 10, Files: 2}
)

// ErrMalformed means that the peer broke the framing or a limit.
var ErrMalformed = errors.New("malformed message")

const headerSize = 13

// Conn is one end of the channel. Any goroutine may Send; one may Receive.
type Conn struct {
	file    *os.File
	raw     syscall.RawConn
	limit   Limit
	control []byte
	sending sync.Mutex
}

// NewConn takes over a connected socket.
func NewConn(file *os.File, limit Limit) *Conn {
	raw, _ := file.SyscallConn() // fails only for a nil file
	return &Conn{file: file, raw: raw, limit: limit, control: make([]byte, syscall.CmsgSpace(4*limit.Files))}
}

// Close ends the channel.
func (c *Conn) Close() { c.file.Close() }

// Send writes m, and leaves its files open.
func (c *Conn) Send(m Message) error {
	frame := make([]byte, headerSize, 512)
	for _, text := range m.Text {
		frame = append(append(frame, text...), 0)
	}
	frame[0] = byte(m.Kind)
	binary.BigEndian.PutUint32(frame[1:], m.ID)
	binary.BigEndian.PutUint32(frame[5:], m.Value)
	binary.BigEndian.PutUint32(frame[9:], uint32(len(frame)-headerSize))
	var rights []byte
	if len(m.Files) > 0 {
		fds := make([]int, len(m.Files))
		for i, file := range m.Files {
			fds[i] = int(file.Fd())
		}
		rights = syscall.UnixRights(fds...)
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	var sent int
	var failure error
	var err error
	if rights != nil {
		err = c.raw.Write(func(fd uintptr) bool {
			for failure = syscall.EINTR; failure == syscall.EINTR; {
				sent, failure = syscall.SendmsgN(int(fd), frame, rights, nil, 0)
			}
			return failure != syscall.EAGAIN
		})
	}
	if err = errors.Join(err, failure); err == nil && sent < len(frame) {
		_, err = c.file.Write(frame[sent:])
	}
	return err
}

// Receive reads the next message. The caller owns its files.
func (c *Conn) Receive() (Message, error) {
	var m Message
	err := c.receive(&m)
	if err != nil {
		m.Close()
		return Message{}, err
	}
	return m, nil
}

func (c *Conn) receive(m *Message) error {
	// Descriptors arrive with a frame's first byte. Plain reads drop any others.
	var header [headerSize]byte
	var size, controlSize, flags int
	var failure error
	err := c.raw.Read(func(fd uintptr) bool {
		for failure = syscall.EINTR; failure == syscall.EINTR; {
			size, controlSize, flags, _, failure = syscall.Recvmsg(int(fd), header[:], c.control, receiveFlags)
		}
		return failure != syscall.EAGAIN
	})
	if err = errors.Join(err, failure); err != nil {
		return err
	}
	m.Files = filesIn(c.control[:controlSize])
	if size == 0 {
		return io.EOF
	}
	if flags&syscall.MSG_CTRUNC != 0 && len(m.Files) < c.limit.Files {
		return syscall.EMFILE
	}
	if _, err := io.ReadFull(c.file, header[size:]); err != nil {
		return err
	}
	m.Kind, m.ID, m.Value = Kind(header[0]), binary.BigEndian.Uint32(header[1:]), binary.BigEndian.Uint32(header[5:])
	length := int64(binary.BigEndian.Uint32(header[9:]))
	if length > int64(c.limit.Bytes) || len(m.Files) > c.limit.Files || flags&syscall.MSG_CTRUNC != 0 {
		return ErrMalformed
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(c.file, body); err != nil || length == 0 {
		return err
	}
	for text := range bytes.SplitSeq(body[:length-1], []byte{0}) {
		m.Text = append(m.Text, string(text))
	}
	return nil
}

func filesIn(control []byte) []*os.File {
	var files []*os.File
	messages, _ := syscall.ParseSocketControlMessage(control)
	for i := range messages {
		fds, _ := syscall.ParseUnixRights(&messages[i])
		for _, fd := range fds {
			closeOnExec(fd)
			files = append(files, os.NewFile(uintptr(fd), "received"))
		}
	}
	return files
}
