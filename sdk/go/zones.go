package quorate

import (
	"sync"
	"time"
)

// zones holds a *time.Location for each name, or a nil one if this host has no rules for it.
// Loading a zone reads a file, which is too slow to do for each attempt.
var zones sync.Map

// inZone gives a due time in the job's zone. The cluster's word on the offset stands, so where this
// host's rules are missing or differ, the zone is that fixed offset under the zone's name.
func inZone(due time.Time, name, localTime string) time.Time {
	local, err := time.Parse(time.RFC3339, localTime)
	if err != nil {
		return due.UTC()
	}
	_, offset := local.Zone()
	cached, ok := zones.Load(name)
	if !ok {
		cached, _ = time.LoadLocation(name)
		zones.Store(name, cached)
	}
	if zone := cached.(*time.Location); zone != nil {
		if _, ours := due.In(zone).Zone(); ours == offset {
			return due.In(zone)
		}
	}
	return due.In(time.FixedZone(name, offset))
}
