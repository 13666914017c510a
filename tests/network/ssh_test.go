package network

import (
	"crypto/ed25519"
	"io"
	"net"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

// sshServer answers every command with git upload-pack. It returns its address and key.
func (s site) sshServer(repository string) (address, key string) {
	_, private, err := ed25519.GenerateKey(nil)
	check(s.t, err)
	signer, err := ssh.NewSignerFromKey(private)
	check(s.t, err)
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(signer)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(s.t, err)
	s.t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			if _, channels, requests, err := ssh.NewServerConn(conn, config); err == nil {
				go ssh.DiscardRequests(requests)
				for offered := range channels {
					s.uploadPack(offered, repository)
				}
			}
		}
	}()
	return listener.Addr().String(), string(ssh.MarshalAuthorizedKey(signer.PublicKey()))
}

func (s site) uploadPack(offered ssh.NewChannel, repository string) {
	channel, requests, err := offered.Accept()
	if err != nil {
		return
	}
	defer io.Closer(channel).Close()
	for request := range requests {
		if _ = request.Reply(request.Type == "exec", nil); request.Type == "exec" {
			cmd := s.Command("git", "upload-pack", repository)
			cmd.Stdout = channel
			stdin, _ := cmd.StdinPipe()
			go io.Copy(stdin, channel) //nolint:errcheck // the clone fails if this does
			_ = cmd.Run()
			_, _ = channel.SendRequest("exit-status", false, make([]byte, 4))
			return
		}
	}
}

func TestGitOverSSH(t *testing.T) {
	testenv.Need(t, "git")
	testenv.Need(t, "ssh")
	t.Parallel()
	harness.EachBackend(t, func(t *testing.T, backend string) {
		s := newSite(t, backend, harness.Ordinary())
		address, key := s.sshServer(s.repository())
		s.resolve(address)
		s.policy(`hosts = ["%s:22", %q]`, name, address)
		// This stands for a person's "yes" to the unknown key, which later clones must not need.
		s.sh(`export GIT_SSH_COMMAND="$GIT_SSH_COMMAND -o StrictHostKeyChecking=accept-new"
			git ls-remote git@`+name+`:repo; git ls-remote ssh://git@`+address+`/repo; cat ~/.ssh/known_hosts`).Expect(0, key)
		s.sh("git clone -q git@"+name+":repo one; git clone -q ssh://git@"+address+"/repo two; cat one/file two/file").
			Expect(0, "from the repository\nfrom the repository")
		s.sh("git clone -q git@other.test:repo three").Expect(128, `hosts = ["other.test:22"]`)
	})
}
