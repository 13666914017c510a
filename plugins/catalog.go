package plugins

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/sdk/role"
)

// catalogRole prints a binary's Catalog.
const catalogRole role.Role = "catalog"

// Catalog describes a binary that carries built-in backends.
type Catalog struct {
	Executable string
	Backends   []string
	// Auto is the order in which backend "auto" tries them.
	Auto []Choice
	// OwnLaunchers are the backends whose launcher is Executable itself.
	OwnLaunchers []string
}

// Choice is one step of Catalog.Auto.
type Choice struct {
	Backend string
	// When, if set, limits the step to policies that need one of these features.
	When policy.Features
}

// Suits reports whether the step is for a policy with these needs.
func (c Choice) Suits(needs policy.Features) bool {
	return len(c.When) == 0 || slices.ContainsFunc(c.When, needs.Has)
}

var own atomic.Pointer[Catalog]

// Register notes that this binary carries built-in backends. In a process that
// another binary started to ask about them, it answers and exits.
func Register(catalog Catalog) {
	catalogRole.Run(func([]string) error { return json.NewEncoder(os.Stdout).Encode(catalog) })
	own.Store(&catalog)
}

// LoadCatalog asks a cordon binary what it carries. With an empty path it returns
// what this binary has registered.
func LoadCatalog(binary string) (Catalog, error) {
	if binary == "" {
		if catalog := own.Load(); catalog != nil {
			return *catalog, nil
		}
		return Catalog{}, errors.New("this program carries no backends\n  call builtin.Init first in main, or set Options.Binary to the path of cordon")
	}
	path, err := filepath.Abs(binary)
	if err != nil {
		return Catalog{}, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), Deadline)
	defer cancel()
	ask := exec.CommandContext(ctx, path, catalogRole.Argv(path)[1:]...)
	ask.Env = []string{}
	var catalog Catalog
	answer, err := ask.Output()
	if err == nil {
		err = json.Unmarshal(answer, &catalog)
	}
	if err != nil {
		return Catalog{}, fmt.Errorf("%s did not answer as cordon does: %w\n  give the path of a cordon binary of this version", path, err)
	}
	return catalog, nil
}
