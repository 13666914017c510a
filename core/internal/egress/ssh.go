package egress

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/cordon/cordon/sdk/role"
)

// connectRole is ssh's ProxyCommand. It runs inside the sandbox, with no more
// rights than any command there.
const connectRole role.Role = "connect"

// defaultSSH remembers hosts in the sandbox's HOME. By itself, ssh looks only in
// the account's real home, which is closed.
const defaultSSH = `ssh -o 'UserKnownHostsFile=${HOME}/.ssh/known_hosts ~/.ssh/known_hosts'`

func init() { connectRole.Run(connectStdio) }

// sshCommand adds the ProxyCommand to ssh. Git hands the result to a shell, and ssh
// hands the option to another one after it has expanded each %.
func sshCommand(ssh, executable string) string {
	command := connectRole.Argv(strings.ReplaceAll(shellQuote(executable), "%", "%%"), "'%h'", "%p")
	return ssh + " -o " + shellQuote("ProxyCommand="+strings.Join(command, " "))
}

func shellQuote(word string) string {
	if word != "" && strings.Trim(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:") == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

func connectStdio(args []string) error {
	if len(args) != 2 {
		return errors.New("needs a host and a port")
	}
	conn, err := dialFromInside(args[0], args[1], os.Environ())
	if err != nil {
		return err
	}
	if home := os.Getenv("HOME"); home != "" {
		_ = os.Mkdir(home+"/.ssh", 0o700) // for defaultSSH; without it, ssh only warns
	}
	go func() {
		_, _ = io.Copy(conn, os.Stdin)
		_ = closeWrite(conn)
	}()
	_, err = io.Copy(os.Stdout, conn)
	return err
}

func dialFromInside(host, port string, env environment) (net.Conn, error) {
	address := net.JoinHostPort(host, port)
	via, err := url.Parse(env.get("HTTPS_PROXY"))
	if err != nil || via.Host == "" || slices.Contains(strings.Split(env.get("NO_PROXY"), ","), host) {
		return net.Dial("tcp", address)
	}
	conn, err := net.Dial("tcp", via.Host)
	if err != nil {
		return nil, err
	}
	answer, err := requestTunnel(conn, via.User, address)
	if err == nil && answer.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(answer.Body)
		err = fmt.Errorf("%s", strings.TrimSpace(string(text)))
	}
	return conn, err
}
