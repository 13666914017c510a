package refusal_test

import (
	"fmt"
	"log"
	"syscall"

	"github.com/cordon/cordon/sdk/refusal"
)

// A launcher sends on Request.ReportFD, and Cordon reads the other end.
func ExampleRefusal_Send() {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_DGRAM, 0)
	if err != nil {
		log.Fatal(err)
	}
	refusal.Refusal{Operation: refusal.Write, Target: "/srv/out"}.Send(ends[0])

	datagram := make([]byte, refusal.MaxSize)
	size, err := syscall.Read(ends[1], datagram)
	if err != nil {
		log.Fatal(err)
	}
	received, ok := refusal.Parse(datagram[:size])
	fmt.Println(received.Operation, received.Target, ok)
	// Output: write /srv/out true
}
