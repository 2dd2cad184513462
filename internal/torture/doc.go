// Package torture drives publishers, transactions, groups, retention, compaction,
// change capture and alerts together, over HTTP and Kafka's protocol, while
// faults strike, records what the clients saw, and has package history check it.
//
// It is all tests. By default each fault strikes once; `make torture` goes on for
// minutes. A seed fixes each client's choices and the order of the faults, but not
// how goroutines and processes interleave, so a run that fails saves its history.
package torture
