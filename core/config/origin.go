package config

import (
	"fmt"
	"strconv"
	"strings"
)

// Source says where a Config came from. It is zero for one built in Go.
type Source struct {
	// File is the absolute path of the config file.
	File string
	// Lines maps a key, such as "policy.agent.grants.0", to its line.
	Lines map[string]int
}

// Origin locates a key, or else the nearest table or list around it.
func (s Source) Origin(key string) Origin {
	if s.File == "" {
		return Origin{File: "config"}
	}
	for ; ; key = key[:strings.LastIndexByte(key, '.')] {
		if line, ok := s.Lines[key]; ok || !strings.Contains(key, ".") {
			return Origin{s.File, line}
		}
	}
}

// Origin is the place where a setting was made: a file and line, or a phrase
// such as "command line".
type Origin struct {
	File string `json:"file"`
	Line int    `json:"line,omitempty"`
}

func (o Origin) String() string {
	if o.Line == 0 {
		return o.File
	}
	return o.File + ":" + strconv.Itoa(o.Line)
}

// Errorf starts an Error at this place.
func (o Origin) Errorf(format string, args ...any) *Error {
	return &Error{Origin: o, Problem: fmt.Sprintf(format, args...)}
}

// Error is a fault in a setting, with the next step.
type Error struct {
	Origin  Origin
	Problem string
	Remedy  string
}

// Fix adds the remedy.
func (e *Error) Fix(format string, args ...any) error {
	e.Remedy = fmt.Sprintf(format, args...)
	return e
}

func (e *Error) Error() string {
	text := e.Origin.String() + ": " + e.Problem
	if e.Remedy != "" {
		text += "\n  " + e.Remedy
	}
	return text
}
