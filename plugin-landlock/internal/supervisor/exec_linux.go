package supervisor

import (
	"path"

	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/sdk/refusal"
	"golang.org/x/sys/unix"
)

// explainExec only reports. The kernel alone can execute, and decides.
func (c *call) explainExec() error {
	dir, address := unix.AT_FDCWD, c.args[0]
	if c.number == unix.SYS_EXECVEAT {
		dir, address = c.arg(0), c.args[1]
	}
	p, err := c.locate(dir, address, true)
	switch {
	case err != nil || !p.exists || p.held != nil:
	case c.access(p.path) == policy.Closed:
		if p.kind() != 0 { // else it leads through a file
			c.report(refusal.Refusal{Operation: refusal.Execute, Target: p.path})
		}
	case !c.Tree.Executes(p.path) && p.kind() == unix.S_IFREG && unix.Access(p.path, unix.X_OK) == nil:
		note := c.newProgramNote(p.path)
		c.report(refusal.Refusal{Operation: refusal.Execute, Target: p.path, Note: note})
		c.tell("cordon: cannot run " + p.path + ": " + note + "\n")
	}
	return pass
}

func (s *supervisor) newProgramNote(program string) string {
	if rule, _ := s.Plan.Paths.Deciding(program); rule.Path == program {
		return "it has been replaced since the start; run cordon again"
	}
	split := path.Dir(program)
	for split != "/" && !s.Plan.Paths.Pinned(split) {
		split = path.Dir(split)
	}
	return split + " holds a closed path, so Landlock cannot run a program that is new there or in a new subdirectory; " +
		"run cordon again now that it exists, or build it in $TMPDIR or in a subdirectory that was there at the start"
}

// tell writes to the caller's standard error, if it can. A shell or an agent inside
// sees only "permission denied", and may run on for hours before Cordon has its say.
func (c *call) tell(text string) {
	stderr := descriptor{c.tid(), unix.Stderr}
	o, err := c.objectOf(stderr)
	if err != nil {
		return
	}
	defer o.close()
	fd, err := c.borrow(stderr, o, unix.O_WRONLY)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	_ = c.blocking(func() error {
		_, err := unix.Write(fd, []byte(text))
		return err
	})
}
