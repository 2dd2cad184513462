package batch

import "errors"

// A marker is a Kafka control batch of one record. Its key is a version and a
// type; its value is a version and a coordinator epoch.
const markerAbort, markerCommit = 0, 1

// Marker returns the frame that ends a transaction in one partition. It still
// needs Frame.Place.
func Marker(txn int64, commit bool, timeMs int64) Frame {
	key := []byte{0, 0, 0, markerAbort}
	if commit {
		key[3] = markerCommit
	}
	var b Builder
	b.Add(Kind{Txn: txn}, &Record{TimeMs: timeMs, Key: key, Value: make([]byte, 6)})
	return b.flush(attributeControl)
}

// Commits reports whether a marker commits its transaction or aborts it.
func (f Frame) Commits() (bool, error) {
	var key []byte
	if err := f.Records(0, func(r *Record) bool { key = r.Key; return false }); err != nil {
		return false, err
	}
	if len(key) != 4 || be.Uint16(key[2:]) > markerCommit {
		return false, errors.New("control batch is not a transaction marker")
	}
	return be.Uint16(key[2:]) == markerCommit, nil
}
