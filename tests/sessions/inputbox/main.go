// Command inputbox stands in for an agent's terminal interface, with its habits: it
// is slow to start and drops what was typed before, reads slowly, and takes an Enter
// that closely follows text for a line end. Each submitted text goes to the next of the
// files 1, 2, ... in the working directory.
package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/term"
)

func main() {
	time.Sleep(300 * time.Millisecond)
	if _, err := term.MakeRaw(0); err != nil {
		log.Fatal(err)
	}
	input := make([]byte, 4096)
	_ = syscall.SetNonblock(0, true)
	for n := 1; n > 0; {
		n, _ = syscall.Read(0, input)
	}
	_ = syscall.SetNonblock(0, false)
	fmt.Print("\x1b[?1004;2004hready\r\n")

	var box []byte
	for submitted := 0; ; time.Sleep(time.Millisecond) {
		n, err := os.Stdin.Read(input)
		if err != nil {
			return
		}
		if string(input[:n]) != "\r" {
			box = append(box, input[:n]...)
			continue
		}
		submitted++
		box = bytes.ReplaceAll(bytes.ReplaceAll(box, []byte("\x1b[200~"), []byte("<")), []byte("\x1b[201~"), []byte(">"))
		if err := os.WriteFile(strconv.Itoa(submitted), box, 0o600); err != nil {
			log.Fatal(err)
		}
		box = nil
		fmt.Printf("submitted %d\r\n", submitted)
	}
}
