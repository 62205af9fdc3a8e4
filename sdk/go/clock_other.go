//go:build !linux

package quorate

import "time"

var processStart = time.Now()

// clock is the time that holds are measured in.
func clock() time.Duration { return time.Since(processStart) }
