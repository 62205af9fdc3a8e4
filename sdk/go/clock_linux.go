package quorate

import (
	"syscall"
	"time"
	"unsafe"
)

const clockBoottime = 7

// clock is the time that holds are measured in. Go's own monotonic clock stands still while Linux
// is suspended, and a hold runs out all the same.
func clock() time.Duration {
	var now syscall.Timespec
	_, _, errno := syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, clockBoottime, uintptr(unsafe.Pointer(&now)), 0)
	if errno != 0 {
		// A kernel that lacks the clock lacks it at every call, so the two are never mixed.
		return time.Since(processStart)
	}
	return time.Duration(now.Nano())
}

var processStart = time.Now()
