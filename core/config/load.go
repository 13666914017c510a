package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
)

// MaxSize is the size of the largest config file.
const MaxSize = 1 << 20

// Home is HOME, or the account's home where that is not set, as for many services.
func Home(getenv func(string) string) string {
	home := getenv("HOME")
	if !filepath.IsAbs(home) {
		if account, err := user.Current(); err == nil {
			return account.HomeDir
		}
	}
	return home
}

// Places lists where a config is looked for when none is named, in order. The
// working directory is never among them: a cloned repository must not be able to
// widen its own sandbox.
func Places(getenv func(string) string) []string {
	var places []string
	for _, dir := range []string{getenv("XDG_CONFIG_HOME"), filepath.Join(Home(getenv), ".config")} {
		if filepath.IsAbs(dir) && places == nil {
			places = append(places, filepath.Join(dir, "cordon", "config.toml"))
		}
	}
	return append(places, "/etc/cordon/config.toml")
}

// Find loads the file named by path, else by CORDON_CONFIG, else the first of
// Places that exists. With none, it returns the default configuration.
func Find(path string) (Config, error) {
	if named := cmp.Or(path, os.Getenv("CORDON_CONFIG")); named != "" {
		return Load(named)
	}
	for _, place := range Places(os.Getenv) {
		// A dangling link or an unreadable directory is an error, not an empty config.
		if _, err := os.Lstat(place); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			return Load(place)
		}
	}
	return Config{}, nil
}

// Load reads and checks a config file.
func Load(path string) (Config, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return Config{}, err
	}
	text, err := readAtMost(path, MaxSize+1)
	switch at := (Origin{File: path}); {
	case errors.Is(err, fs.ErrNotExist):
		return Config{}, at.Errorf("this config file does not exist").
			Fix("check --config and CORDON_CONFIG, or write one with: cordon init")
	case err != nil:
		return Config{}, at.Errorf("cannot read the config: %v", errors.Unwrap(err)).Fix("name a file that this account can read")
	case len(text) > MaxSize:
		return Config{}, at.Errorf("the config is larger than the limit of 1 MiB").Fix("check that this is the right file")
	}
	cfg, err := parse(path, text)
	if err != nil {
		return Config{}, err
	}
	return cfg, cfg.Check()
}

func readAtMost(path string, size int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, size))
}

func parse(file string, text []byte) (Config, error) {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return Config{}, Origin{File: file}.Errorf("the config is not UTF-8 text").Fix("save it again with the encoding UTF-8")
	}
	lines, err := checkKeys(file, text)
	if err != nil {
		return Config{}, err
	}
	cfg := Config{Source: Source{File: file, Lines: lines}}
	if err := toml.Unmarshal(text, &cfg); err != nil {
		at, problem := Origin{File: file}, strings.TrimPrefix(err.Error(), "toml: ")
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			var column int
			at.Line, column = syntax.Position()
			problem = cmp.Or(strayCharacter(text, at.Line, column), problem)
		}
		return Config{}, at.Errorf("%s", problem).
			Fix(`the file is TOML: each key stands once, text goes in straight quotes, a list looks like ["a", "b"]`)
	}
	return cfg, nil
}

// strayCharacter names what pasting brings along, of which the decoder shows only
// the first byte, or nothing.
func strayCharacter(text []byte, line, column int) string {
	lines := bytes.Split(text, []byte("\n"))
	if line < 1 || line > len(lines) || column < 1 || column > len(lines[line-1]) {
		return ""
	}
	switch r, _ := utf8.DecodeRune(lines[line-1][column-1:]); {
	case bytes.HasPrefix(lines[line-1], []byte("```")):
		return "a Markdown fence (```) is no part of a config"
	case r < utf8.RuneSelf || r == utf8.RuneError:
		return ""
	case !unicode.IsPrint(r):
		return fmt.Sprintf("unexpected invisible character or no-break space (%U)", r)
	default:
		return fmt.Sprintf("unexpected character %#U", r)
	}
}
