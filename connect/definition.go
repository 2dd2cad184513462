package connect

import (
	"github.com/eventweir/weir/connect/internal/allowed"
	"github.com/eventweir/weir/connect/internal/archive"
	"github.com/eventweir/weir/connect/internal/connector"
	"github.com/eventweir/weir/connect/internal/filesource"
	"github.com/eventweir/weir/connect/internal/mirror"
	"github.com/eventweir/weir/connect/internal/pgsink"
	"github.com/eventweir/weir/connect/internal/search"
)

// Definition is a connector's settings. It has exactly one section, which selects its kind.
type Definition struct {
	Mirror   *mirror.Definition     `json:"mirror,omitempty"`
	Postgres *pgsink.Definition     `json:"postgres,omitempty"`
	Search   *search.Definition     `json:"search,omitempty"`
	File     *filesource.Definition `json:"file,omitempty"`
	Archive  *archive.Definition    `json:"archive,omitempty"`
	Paused   bool                   `json:"paused,omitempty"`
}

// Progress says how far a connector has come. Its section is that of its kind.
type Progress struct {
	connector.Totals
	Mirror   *mirror.Progress     `json:"mirror,omitempty"`
	Postgres *pgsink.Progress     `json:"postgres,omitempty"`
	Search   *search.Progress     `json:"search,omitempty"`
	File     *filesource.Progress `json:"file,omitempty"`
	Archive  *archive.Progress    `json:"archive,omitempty"`
}

// sections ties each kind to its fields of Definition and Progress.
var sections = []section{
	kindOf[filesource.Definition, filesource.Progress]{
		key:        "file",
		definition: func(d *Definition) **filesource.Definition { return &d.File },
		progress:   func(p *Progress) **filesource.Progress { return &p.File },
		open: func(o Options) connector.Kind[filesource.Definition, filesource.Progress] {
			return filesource.Kind{Env: o.env(), Dirs: allowed.Dirs{Flag: "--file-allow", Paths: o.FileDirs}}
		},
	},
	kindOf[archive.Definition, archive.Progress]{
		key:        "archive",
		definition: func(d *Definition) **archive.Definition { return &d.Archive },
		progress:   func(p *Progress) **archive.Progress { return &p.Archive },
		open: func(o Options) connector.Kind[archive.Definition, archive.Progress] {
			return archive.Kind{Env: o.env(), Dirs: allowed.Dirs{Flag: "--archive-allow", Paths: o.ArchiveDirs}}
		},
	},
	kindOf[mirror.Definition, mirror.Progress]{
		key:        "mirror",
		definition: func(d *Definition) **mirror.Definition { return &d.Mirror },
		progress:   func(p *Progress) **mirror.Progress { return &p.Mirror },
		open:       func(o Options) connector.Kind[mirror.Definition, mirror.Progress] { return mirror.Kind{Env: o.env()} },
	},
	kindOf[pgsink.Definition, pgsink.Progress]{
		key:        "postgres",
		definition: func(d *Definition) **pgsink.Definition { return &d.Postgres },
		progress:   func(p *Progress) **pgsink.Progress { return &p.Postgres },
		open:       func(o Options) connector.Kind[pgsink.Definition, pgsink.Progress] { return pgsink.Kind{Env: o.env()} },
	},
	kindOf[search.Definition, search.Progress]{
		key:        "search",
		definition: func(d *Definition) **search.Definition { return &d.Search },
		progress:   func(p *Progress) **search.Progress { return &p.Search },
		open:       func(o Options) connector.Kind[search.Definition, search.Progress] { return search.Kind{Env: o.env()} },
	},
}
