package connect

import (
	"github.com/eventweir/weir/connect/internal/connector"
	"github.com/eventweir/weir/connect/internal/mirror"
)

// Definition is a connector's settings. It has exactly one section, which selects its kind.
type Definition struct {
	Mirror *mirror.Definition `json:"mirror,omitempty"`
	Paused bool               `json:"paused,omitempty"`
}

// Progress says how far a connector has come. Its section is that of its kind.
type Progress struct {
	connector.Totals
	Mirror *mirror.Progress `json:"mirror,omitempty"`
}

// sections ties each kind to its fields of Definition and Progress.
var sections = []section{
	kindOf[mirror.Definition, mirror.Progress]{
		key:        "mirror",
		definition: func(d *Definition) **mirror.Definition { return &d.Mirror },
		progress:   func(p *Progress) **mirror.Progress { return &p.Mirror },
		open:       func(o Options) connector.Kind[mirror.Definition, mirror.Progress] { return mirror.Kind{Env: o.env()} },
	},
}
