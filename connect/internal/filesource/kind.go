// Package filesource publishes the lines of files as they grow, exactly once.
//
// A cursor says how far one file has been read, and is committed with the events
// of the lines before it. It knows its file by content: the first bytes, and those
// just before its position. Names and inode numbers only choose among files that
// fit, so a cursor follows its file through renames and copies, and to another
// machine, and never fits one that was truncated or that took its inode.
//
// Each round lists the files (listing.go), pairs them with cursors (survey.go, pairing.go),
// holds back those that may be copies (waiting.go), and commits one batch of lines,
// oldest file first (source.go). Files can change at any instant, so what was read
// counts only if the file still fits afterwards.
package filesource

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/connect/internal/allowed"
	"github.com/eventweir/weir/connect/internal/connector"
)

// Kind implements connector.Kind.
type Kind struct {
	connector.Env
	Dirs allowed.Dirs
}

// Admit creates the topic. The files need not exist yet.
func (k Kind) Admit(ctx context.Context, _ string, d Definition, _ *Definition) error {
	patterns, err := openPatterns(k.Dirs, d.Paths)
	if err != nil {
		return err
	}
	defer patterns.close()
	for i, p := range patterns {
		if info, err := p.root.Stat(p.glob); err == nil && info.IsDir() {
			return connector.Unusable(pathField(i), fmt.Errorf("it is a directory; write %q for the files in it", filepath.Join(p.text, "*")))
		}
	}
	_, err = broker.EnsureTopic(ctx, k.Engine, d.Topic, k.TopicDefaults)
	return err
}

// Run follows the files until ctx ends. After any failure it starts again from what is stored.
func (k Kind) Run(ctx context.Context, job *connector.Job[Definition, Progress]) error {
	s, err := k.open(ctx, job)
	if err != nil {
		return err
	}
	defer s.close()
	return s.run(ctx)
}

// Remove forgets the cursors.
func (k Kind) Remove(ctx context.Context, name string, _ Definition) error {
	stored, err := k.Engine.State(ctx, statePrefix(name))
	if err != nil || len(stored) == 0 {
		return err
	}
	var c broker.Commit
	for _, s := range stored {
		c.State = append(c.State, broker.State{Key: s.Key})
	}
	_, err = k.Engine.Commit(ctx, c)
	return err
}
