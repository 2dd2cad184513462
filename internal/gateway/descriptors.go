package gateway

// descriptors is how the process's limit is shared out, so that a crowd of
// clients cannot leave the journal without one.
type descriptors struct{ connections, files int }

func shareDescriptors(limit, maxConnections int) descriptors {
	connections := min(maxConnections, limit*5/8)
	spares, outgoing := connections/8, limit/16 // the latter also for the journal and checkpoints
	return descriptors{connections: connections, files: limit - connections - spares - outgoing}
}
