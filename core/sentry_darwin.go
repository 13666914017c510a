package core

import "fmt"

// sentry has no work here: Seatbelt's rules go by name.
type sentry struct{}

func postSentry(dirs []string) (*sentry, error) {
	if len(dirs) > 0 {
		return nil, fmt.Errorf("this backend would open %s if it were replaced\n  choose a backend with changing-paths", dirs[0])
	}
	return &sentry{}, nil
}

func (*sentry) watch(func(string)) {}
func (*sentry) dismiss()           {}
