package cli

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// awaitReader waits until a pipe is empty and its reader has stayed for a moment
// longer. A write that succeeds has only reached the kernel's buffer, and a
// reader such as head takes more than it uses before it leaves.
func awaitReader(pipe *os.File) error {
	const graceMillis = 20
	fd := int(pipe.Fd())
	for {
		unread, err := unix.IoctlGetInt(fd, unix.TIOCINQ)
		if err != nil {
			return err
		}
		// Asked for no events, poll reports only that the reader has gone.
		switch gone, err := unix.Poll([]unix.PollFd{{Fd: int32(fd)}}, graceMillis); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return err
		case gone > 0:
			return errors.New("the pipe's reader has left")
		case unread == 0:
			return nil
		}
	}
}
