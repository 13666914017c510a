package conformance

import (
	"testing"

	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

// The kit imitates a save by temporary file and rename. This is the real thing.
func TestSedEditsInPlaceBesideTheSecretsOfAHome(t *testing.T) {
	sed := testenv.Need(t, "sed")
	harness.EachBackend(t, func(t *testing.T, backend string) {
		world := harness.NewWorld(t, harness.Ordinary())
		world.Write("home/.ssh/id_ed25519", "dummy\n")
		notes, startUp := world.Write("home/notes", "old\n"), world.Write("home/.bashrc", "old\n")
		edit := func(path string) harness.Result {
			return world.Run("run", "--backend", backend, "--rw", "home", "--", sed, "-i.saved", "s/old/new/", path)
		}
		if edit(notes).Expect(0); world.Read(notes) != "new\n" {
			t.Errorf("the notes hold %q", world.Read(notes))
		}
		if status := edit(startUp).Status; status == 0 || status == 125 || world.Read(startUp) != "old\n" {
			t.Errorf("status %d, and .bashrc holds %q", status, world.Read(startUp))
		}
	})
}
