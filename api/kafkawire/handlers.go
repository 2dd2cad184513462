package kafkawire

import "github.com/twmb/franz-go/pkg/kmsg"

// handler serves one kind of request.
type handler struct {
	key                    int16
	name                   string
	minVersion, maxVersion int16
	traits                 trait
	handle                 func(*request) reply
}

// trait is something about a kind of request that a connection must know.
type trait uint8

const (
	// pipelined runs on the goroutine that reads, while earlier pipelined requests
	// await their replies. It leaves its own waiting to reply.later.
	pipelined trait = 1 << iota
	greeting        // it needs no token
	settles         // it finishes work, so a quota holds it back last
)

// serves makes a handler of a function from a decoded message to its reply.
func serves[M any, P interface {
	*M
	kmsg.Request
}](minVersion, maxVersion int16, traits trait, handle func(*request, P) reply) *handler {
	key := P(new(M)).Key()
	return &handler{
		key: key, name: kmsg.NameForKey(key), minVersion: minVersion, maxVersion: maxVersion, traits: traits,
		handle: func(r *request) reply {
			if r.version < minVersion || r.version > maxVersion { // only ApiVersions comes this far
				return r.refuseVersion()
			}
			message := P(new(M))
			if err := r.decode(message); err != nil {
				return reply{hangUp: err}
			}
			return handle(r, message)
		},
	}
}

// handlerTable is all that is served, and so all that ApiVersions advertises.
func handlerTable() map[int16]*handler {
	table := map[int16]*handler{}
	for _, h := range []*handler{
		serves(0, 3, pipelined|greeting, (*request).apiVersions),
		serves(0, 1, pipelined|greeting, (*request).saslHandshake),
		serves(0, 2, pipelined|greeting, (*request).saslAuthenticate),
		serves(0, 12, 0, (*request).metadata),
		serves(0, 3, 0, (*request).findCoordinator),
		serves(0, 0, 0, (*request).describeCluster),

		serves(3, 9, pipelined, (*request).produce),
		serves(4, 12, 0, (*request).fetch),
		serves(1, 6, 0, (*request).listOffsets),
		serves(2, 4, 0, (*request).offsetForLeaderEpoch),
		serves(0, 4, 0, (*request).initProducerID),
		serves(0, 3, 0, (*request).addPartitionsToTxn),
		serves(0, 3, settles, (*request).addOffsetsToTxn),
		serves(0, 3, settles, (*request).txnOffsetCommit),
		serves(0, 3, settles, (*request).endTxn),

		serves(0, 7, settles, (*request).joinGroup),
		serves(0, 5, settles, (*request).syncGroup),
		serves(0, 4, settles, (*request).heartbeat),
		serves(0, 4, settles, (*request).leaveGroup),
		serves(1, 8, settles, (*request).offsetCommit),
		serves(1, 7, 0, (*request).offsetFetch),

		serves(0, 7, 0, (*request).createTopics),
		serves(0, 6, 0, (*request).deleteTopics),
		serves(0, 3, 0, (*request).createPartitions),
		serves(0, 2, 0, (*request).deleteRecords),
		serves(0, 4, 0, (*request).describeConfigs),
		serves(0, 2, 0, (*request).alterConfigs),
		serves(0, 1, 0, (*request).incrementalAlterConfigs),
		serves(0, 4, 0, (*request).describeLogDirs),
		serves(0, 4, 0, (*request).listGroups),
		serves(0, 5, 0, (*request).describeGroups),
		serves(0, 2, 0, (*request).deleteGroups),
		serves(0, 0, 0, (*request).offsetDelete),
	} {
		table[h.key] = h
	}
	return table
}
