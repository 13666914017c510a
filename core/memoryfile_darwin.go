package core

import "os"

func anonymousFile(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "launch")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}
