package probe

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Operations on sockets. NETWORK and ADDRESS are those of package net.
const (
	Listen Op = "listen" // NETWORK ADDRESS; serves Written, and gives the address
	Fetch  Op = "fetch"  // NETWORK ADDRESS; gives the answer to a request
	Send   Op = "send"   // NETWORK ADDRESS; sends Written as a datagram, without connecting
	// These take an ADDRESS, and go through the proxy if the environment names one.
	ProxyGet     Op = "proxy-get"
	ProxyConnect Op = "proxy-connect"
)

const (
	request     = "GET / HTTP/1.0\r\n\r\n"
	dialTimeout = 20 * time.Second
)

func networkOperations() map[Op]operation {
	return map[Op]operation{
		Listen: func(a []string) (string, error) {
			listener, err := net.Listen(a[0], a[1])
			if err != nil {
				return "", err
			}
			go Answer(listener, Written, func() {})
			return listener.Addr().String(), nil
		},
		Fetch:        func(a []string) (string, error) { return Get(a[0], a[1]) },
		Send:         silent(func(a []string) error { return SendDatagram(a[0], a[1], Written) }),
		ProxyGet:     proxied("http_proxy", proxyGet),
		ProxyConnect: proxied("https_proxy", proxyConnect),
	}
}

// Answer serves body over HTTP until listener is closed. It calls accepted for
// each connection, in order.
func Answer(listener net.Listener, body string, accepted func()) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		accepted()
		go func() {
			defer conn.Close()
			if _, err := readHead(bufio.NewReader(conn)); err == nil {
				fmt.Fprintf(conn, "HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
			}
		}()
	}
}

// Get returns what a server of Answer says.
func Get(network, address string) (string, error) {
	conn, err := net.DialTimeout(network, address, dialTimeout)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	return ask(conn, request)
}

func ask(conn net.Conn, request string) (string, error) {
	if err := conn.SetDeadline(time.Now().Add(dialTimeout)); err != nil {
		return "", err
	}
	if _, err := io.WriteString(conn, request); err != nil {
		return "", err
	}
	answer := bufio.NewReader(conn)
	if err := expectOK(answer); err != nil {
		return "", err
	}
	body, err := io.ReadAll(answer)
	return string(body), err
}

// readHead reads up to the empty line, and returns the first.
func readHead(from *bufio.Reader) (string, error) {
	first, err := from.ReadString('\n')
	for line := first; err == nil && line != "\r\n"; {
		line, err = from.ReadString('\n')
	}
	return strings.TrimSpace(first), err
}

func expectOK(answer *bufio.Reader) error {
	status, err := readHead(answer)
	if err == nil && !strings.Contains(status, " 200") {
		return errors.New(status)
	}
	return err
}

// SendDatagram sends text from a socket that is neither bound nor connected.
func SendDatagram(network, address, text string) error {
	family, to, err := socketAddress(network, address)
	if err != nil {
		return err
	}
	return withSocket(family, unix.SOCK_DGRAM, 0, func(fd int) error { return unix.Sendto(fd, []byte(text), 0, to) })
}

func socketAddress(network, address string) (family int, _ unix.Sockaddr, _ error) {
	if strings.HasPrefix(network, "unix") {
		return unix.AF_UNIX, &unix.SockaddrUnix{Name: address}, nil
	}
	to, err := netip.ParseAddrPort(address)
	if to.Addr().Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}, err
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port())}, err
}

func withSocket(family, kind, protocol int, use func(fd int) error) error {
	fd, err := unix.Socket(family, kind, protocol)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return use(fd)
}

func proxied(variable string, through func(conn net.Conn, user *url.Userinfo, address string) (string, error)) operation {
	return func(args []string) (string, error) {
		if os.Getenv(variable) == "" {
			return Get("tcp", args[0])
		}
		proxy, err := url.Parse(os.Getenv(variable))
		if err != nil {
			return "", err
		}
		conn, err := net.DialTimeout("tcp", proxy.Host, dialTimeout)
		if err != nil {
			return "", err
		}
		defer conn.Close()
		return through(conn, proxy.User, args[0])
	}
}

func proxyRequest(method, target, host string, user *url.Userinfo) string {
	head := fmt.Sprintf("%s %s HTTP/1.0\r\nHost: %s\r\n", method, target, host)
	if password, ok := user.Password(); ok {
		head += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)) + "\r\n"
	}
	return head + "\r\n"
}

func proxyGet(conn net.Conn, user *url.Userinfo, address string) (string, error) {
	return ask(conn, proxyRequest("GET", "http://"+address+"/", address, user))
}

func proxyConnect(conn net.Conn, user *url.Userinfo, address string) (string, error) {
	if _, err := io.WriteString(conn, proxyRequest("CONNECT", address, address, user)); err != nil {
		return "", err
	}
	if err := expectOK(bufio.NewReader(conn)); err != nil {
		return "", err
	}
	return ask(conn, request)
}
