package egress

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"
)

const (
	bufferSize = 32 << 10
	spliceTurn = time.Second
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// bufferPool lends buffers to httputil.
type bufferPool struct{}

func (bufferPool) Get() []byte  { return buffers.Get().(*[bufferSize]byte)[:] }
func (bufferPool) Put(b []byte) { buffers.Put((*[bufferSize]byte)(b)) }

// tunnel joins two connections until both directions have ended, and closes far.
func (g *Gateway) tunnel(near, far net.Conn) {
	defer far.Close()
	defer context.AfterFunc(g.ctx, func() { far.Close() })()
	relay := func(dst, src net.Conn) {
		if err := g.pump(dst, src); err != nil || closeWrite(dst) != nil {
			dst.Close()
		}
	}
	var back sync.WaitGroup
	back.Go(func() { relay(near, far) })
	relay(far, near)
	back.Wait()
}

// pump copies src to dst until it ends. Only bulk data is spliced, by a few
// tunnels at a time: a splice holds a large pipe even while it waits, and the
// kernel shrinks every new pipe of an account that holds too many.
func (g *Gateway) pump(dst, src net.Conn) error {
	buffer := bufferPool{}.Get()
	defer bufferPool{}.Put(buffer)
	to, toTCP := dst.(*net.TCPConn)
	_, fromTCP := src.(*net.TCPConn)
	for {
		n, err := src.Read(buffer)
		if n > 0 {
			if _, err := dst.Write(buffer[:n]); err != nil {
				return err
			}
		}
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		if n == len(buffer) && toTCP && fromTCP && g.splices.take() {
			_ = src.SetReadDeadline(time.Now().Add(spliceTurn))
			_, err := to.ReadFrom(src)
			g.splices.release()
			if !errors.Is(err, os.ErrDeadlineExceeded) {
				return err
			}
			_ = src.SetReadDeadline(time.Time{})
		}
	}
}

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// requestTunnel asks the HTTP proxy at conn for a tunnel, and reads nothing past
// the answer's header: the server may be the first to speak.
func requestTunnel(conn net.Conn, login *url.Userinfo, address string) (*http.Response, error) {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if login != nil {
		request.Header.Set("Proxy-Authorization", "Basic "+basicLogin(login))
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	return http.ReadResponse(bufio.NewReader(byteByByte{io.LimitReader(conn, maxHeaderSize)}), request)
}

func basicLogin(login *url.Userinfo) string {
	password, _ := login.Password()
	return base64.StdEncoding.EncodeToString([]byte(login.Username() + ":" + password))
}

type byteByByte struct{ io.Reader }

func (r byteByByte) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), 1)]) }
