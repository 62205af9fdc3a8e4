// Package quorate runs the jobs of a Quorate cluster inside a Go program, and manages jobs, runs
// and timers.
//
// A [Worker] serves handlers. It calls a [Handler] only once the cluster has committed the
// worker's claim on the attempt. If the worker is cut off, it cancels the handler's context before
// the cluster may start the same shard elsewhere. A [Client] writes and reads jobs, runs and timers.
// Both find the cluster by a [Config], and move to another node when one fails.
package quorate
