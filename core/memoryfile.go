package core

import "os"

// memoryFile holds content under no name, ready to be read from its start. Unlike
// a pipe, it cannot be cut short by the host's death.
func memoryFile(dir string, content []byte) (*os.File, error) {
	file, err := anonymousFile(dir)
	if err == nil {
		_, err = file.WriteAt(content, 0)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
