package local

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"iter"
	"math"
	"path"
	"syscall"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/log"
	"github.com/eventweir/weir/log/journal"
)

// checkpointFile is the contents of the checkpoint: a line with a checksum, then
// this as JSON. A later version may add fields.
type checkpointFile struct {
	Format           int              `json:"format"`
	Epoch            string           `json:"epoch"`
	Salt             uint32           `json:"journal_salt"`
	JournalFileBytes int64            `json:"journal_file_bytes"`
	Journal          journal.Position `json:"journal"`
	Topics           []savedTopic     `json:"topics"`
	Offsets          []savedOffset    `json:"offsets"`
	State            []savedState     `json:"state"`
	Txns             []storedTxn      `json:"transactions"`
	Producers        []savedProducer  `json:"producers,omitempty"`
	Sequences        savedSequences   `json:"sequences,omitzero"`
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

func saveOffset(o broker.GroupOffset) savedOffset {
	return savedOffset{o.Group, o.Partition.Topic, o.Partition.Index, o.Offset}
}

func (o savedOffset) offset() broker.GroupOffset {
	return broker.GroupOffset{Group: o.Group, Partition: broker.Partition{Topic: o.Topic, Index: o.Partition}, Offset: o.Offset}
}

type savedState struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

func (e *Engine) emptyCheckpoint(position journal.Position) *checkpointFile {
	return &checkpointFile{Format: format, Epoch: e.epoch, Salt: e.salt, JournalFileBytes: e.tuning.journalFileBytes, Journal: position}
}

func (e *Engine) describe(s *snapshot) *checkpointFile {
	file := e.emptyCheckpoint(s.position)
	partitions := s.partitions
	for _, t := range s.topics {
		saved := savedTopic{storedTopic: storeTopic(t.Topic)}
		for _, partition := range partitions[:len(t.partitions)] {
			saved.Logs = append(saved.Logs, partition.State)
		}
		file.Topics, partitions = append(file.Topics, saved), partitions[len(t.partitions):]
	}
	s.offsets.Scan(func(o broker.GroupOffset) bool {
		file.Offsets = append(file.Offsets, saveOffset(o))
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
	file.Producers, file.Sequences = s.producers, s.sequences.save()
	return file
}

// logs gives each topic's partitions, by the name of its directory.
func (c *checkpointFile) logs() map[string][]log.State {
	logs := make(map[string][]log.State, len(c.Topics))
	for _, t := range c.Topics {
		logs[t.ID.String()] = t.Logs
	}
	return logs
}

// segments iterates over the segments, by their paths in a data directory or an archive.
func (c *checkpointFile) segments() iter.Seq2[string, log.SegmentState] {
	return func(yield func(string, log.SegmentState) bool) {
		for _, t := range c.Topics {
			for partition, state := range t.Logs {
				for _, segment := range state.Segments {
					if !yield(path.Join(topicsName, log.SegmentPath(t.ID.String(), int32(partition), segment)), segment) {
						return
					}
				}
			}
		}
	}
}

func checksumLine(body []byte) []byte {
	return fmt.Appendf(nil, "crc32c %08x", crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)))
}

func (c *checkpointFile) encode() ([]byte, error) {
	body, err := json.Marshal(c)
	return append(append(checksumLine(body), '\n'), body...), err
}

// checkpointNames are the two copies, in the order in which they are written
// and tried. Nothing that the older needs is removed until both are replaced.
var checkpointNames = []string{checkpointName, checkpointCopyName}

func (e *Engine) writeCheckpoint(file *checkpointFile) error {
	data, err := file.encode()
	for _, name := range checkpointNames {
		if err == nil {
			err = disk.ReplaceFile(e.opts.FS, e.path(name), data)
		}
	}
	return err
}

// openCheckpoint reads the first copy that is intact, and makes the other the
// same before recovery removes anything that only an older one would need.
func (e *Engine) openCheckpoint() (*checkpointFile, error) {
	saved, data, err := e.readCheckpoint(checkpointName)
	other := checkpointCopyName
	if damage, damaged := errors.AsType[*disk.DamageError](err); damaged {
		other = checkpointName
		if saved, data, err = e.readCheckpoint(checkpointCopyName); err != nil {
			return nil, fmt.Errorf("%w, and %w", damage, err)
		}
	} else if err != nil {
		return nil, err
	}
	if found, err := disk.ReadFile(e.opts.FS, e.path(other)); err == nil && bytes.Equal(found, data) {
		return saved, nil
	}
	if _, _, err := e.readCheckpoint(other); err != nil {
		e.opts.Logger.Warn("mended a checkpoint from its other copy; nothing was lost", "error", err)
	}
	return saved, disk.ReplaceFile(e.opts.FS, e.path(other), data)
}

func (e *Engine) readCheckpoint(name string) (*checkpointFile, []byte, error) {
	path := e.path(name)
	data, err := disk.ReadFile(e.opts.FS, path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil, &disk.DamageError{Path: path, Err: errors.New("the file is missing")}
	case errors.Is(err, syscall.EIO):
		return nil, nil, &disk.DamageError{Path: path, Err: err}
	case err != nil:
		return nil, nil, err
	}
	saved, err := decodeCheckpoint(path, data)
	return saved, data, err
}

func decodeCheckpoint(path string, data []byte) (*checkpointFile, error) {
	line, body, _ := bytes.Cut(data, []byte("\n"))
	if !bytes.Equal(line, checksumLine(body)) {
		return nil, &disk.DamageError{Path: path, Err: errors.New("the file fails its checksum")}
	}
	var file checkpointFile
	err := json.Unmarshal(body, &file)
	if file.Format > format {
		return nil, fmt.Errorf("%s has format %d, but this Weir knows only %d; run the version that wrote it", path, file.Format, format)
	}
	if err == nil {
		err = file.check()
	}
	if err != nil {
		return nil, &disk.DamageError{Path: path, Position: int64(len(line)) + 1, Err: err}
	}
	return &file, nil
}

// check makes sure of what the code that uses a checkpoint takes for granted.
func (c *checkpointFile) check() error {
	if c.JournalFileBytes < disk.BlockBytes {
		return errors.New("it gives no size for journal files")
	}
	for _, t := range c.Topics {
		if len(t.Logs) != int(t.Partitions) {
			return fmt.Errorf("topic %q has %d partitions and %d logs", t.Name, t.Partitions, len(t.Logs))
		}
		for i, state := range t.Logs {
			var end int64
			for _, s := range state.Segments {
				if s.Base < end || s.Next <= s.Base || s.Next > state.End || s.Bytes <= 0 || s.Bytes > math.MaxUint32 {
					return fmt.Errorf("topic %q, partition %d, has an impossible segment at offset %d", t.Name, i, s.Base)
				}
				end = s.Next
			}
		}
	}
	return c.Sequences.check()
}
