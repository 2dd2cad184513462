package local

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/log"
	"github.com/eventweir/weir/log/journal"
)

// checkpointFile is the contents of the checkpoint: a line with a checksum, then
// this as JSON. A later version may add fields.
type checkpointFile struct {
	Epoch   string           `json:"epoch"`
	Salt    uint32           `json:"journal_salt"`
	Journal journal.Position `json:"journal"`
	Topics  []savedTopic     `json:"topics"`
	Offsets []savedOffset    `json:"offsets"`
	State   []savedState     `json:"state"`
	Txns    []storedTxn      `json:"transactions"`
}

type savedTopic struct {
	storedTopic
	Logs []log.State `json:"logs"`
}

type savedOffset struct {
	Group     string         `json:"group"`
	Topic     broker.TopicID `json:"topic"`
	Partition int32          `json:"partition"`
	Offset    int64          `json:"offset"`
}

type savedState struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

func (e *Engine) describe(s *snapshot) *checkpointFile {
	file := &checkpointFile{Epoch: e.epoch, Salt: e.salt, Journal: s.position}
	partitions := s.partitions
	for _, t := range s.topics {
		saved := savedTopic{storedTopic: storeTopic(t.Topic)}
		for _, partition := range partitions[:len(t.partitions)] {
			saved.Logs = append(saved.Logs, partition.State)
		}
		file.Topics, partitions = append(file.Topics, saved), partitions[len(t.partitions):]
	}
	s.offsets.Scan(func(o broker.GroupOffset) bool {
		file.Offsets = append(file.Offsets, savedOffset{o.Group, o.Partition.Topic, o.Partition.Index, o.Offset})
		return true
	})
	s.state.Scan(func(key string, value []byte) bool {
		file.State = append(file.State, savedState{key, value})
		return true
	})
	for _, t := range s.endedTxns {
		file.Txns = append(file.Txns, storedTxn(t.Transaction))
	}
	for _, t := range s.openTxns {
		file.Txns = append(file.Txns, storedTxn(t))
	}
	return file
}

func checksumLine(body []byte) []byte {
	return fmt.Appendf(nil, "crc32c %08x", crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)))
}

func (c *checkpointFile) encode() ([]byte, error) {
	body, err := json.Marshal(c)
	return append(append(checksumLine(body), '\n'), body...), err
}

func (e *Engine) writeCheckpoint(file *checkpointFile) error {
	data, err := file.encode()
	if err != nil {
		return err
	}
	return disk.ReplaceFile(e.opts.FS, e.path(checkpointName), data)
}

func (e *Engine) readCheckpoint() (*checkpointFile, error) {
	path := e.path(checkpointName)
	data, err := disk.ReadFile(e.opts.FS, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &disk.DamageError{Path: path, Err: errors.New("the file is missing")}
	} else if err != nil {
		return nil, err
	}
	line, body, _ := bytes.Cut(data, []byte("\n"))
	if !bytes.Equal(line, checksumLine(body)) {
		return nil, &disk.DamageError{Path: path, Err: errors.New("the file fails its checksum")}
	}
	var file checkpointFile
	if err := json.Unmarshal(body, &file); err != nil {
		return nil, &disk.DamageError{Path: path, Position: int64(len(line)) + 1, Err: err}
	}
	return &file, nil
}
