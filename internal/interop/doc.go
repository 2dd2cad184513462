// Package interop drives the built binary with clients that others wrote: franz-go,
// sarama, kcat (librdkafka) and kafkajs, and two clients of the schema registry.
//
// Each client is wrapped in one interface, and every scenario runs with all of them.
// It is a module of its own, so that they stay out of Weir's go.mod.
package interop
