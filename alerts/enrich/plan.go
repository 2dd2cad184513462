package enrich

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/eventweir/weir/alerts/enrich/internal/lookup"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/filter"
	"github.com/eventweir/weir/internal/netguard"
	"github.com/eventweir/weir/internal/supervise"
)

const (
	startEarliest, startLatest = "earliest", "latest"

	maxNameBytes = 200 // leaves room in the names of the group and the changelog
	maxJoins     = 32

	defaultTimeout, maxTimeout = 5 * time.Second, time.Minute
	defaultRetries, maxRetries = 3, 10
)

// plan is a checked and compiled definition.
type plan struct {
	filter  *filter.Filter // nil selects every event
	joins   []join
	windows []windowPlan
	tables  []string // those joined, each once
	// patience is the longest that one event's lookups can take.
	patience time.Duration
}

type join struct {
	Join
	key    *filter.Value
	remote *lookup.Remote // for SQL and HTTP
}

// compile makes no connection. The caller closes the plan.
func compile(name string, d Definition, rule netguard.Rule) (*plan, error) {
	if err := d.check(name); err != nil {
		return nil, err
	}
	windows, err := compileWindows(d.Windows)
	if err != nil {
		return nil, err
	}
	p := &plan{windows: windows}
	if d.Filter != "" {
		if p.filter, err = filter.Compile(d.Filter); err != nil {
			return nil, supervise.Invalid("filter", "%w", err)
		}
	}
	if early := firstUsed(d.Filter, d.Joins); early != "" {
		return nil, supervise.Invalid("filter", "it runs before the joins, so it cannot see value.joins.%s; filter the output, or use missing: drop", early)
	}
	for i, j := range d.Joins {
		path := fmt.Sprintf("joins[%d]", i)
		if err := p.add(path, j, rule); err != nil {
			p.close()
			return nil, err
		}
		if early := firstUsed(j.Key, d.Joins[i:]); early != "" {
			p.close()
			return nil, supervise.Invalid(path+".key", "it sees only the joins before this one, and %q is not among them", early)
		}
	}
	return p, nil
}

var joinReference = regexp.MustCompile(`\bvalue\.joins\.(\w+)`)

// firstUsed returns the name of one of the joins that an expression reads, or "".
// Reading a join before it is made gives no error, only nothing. Other names
// pass, since an earlier enricher may have attached them.
func firstUsed(expression string, joins []Join) string {
	for _, match := range joinReference.FindAllStringSubmatch(expression, -1) {
		if slices.ContainsFunc(joins, func(j Join) bool { return j.Name == match[1] }) {
			return match[1]
		}
	}
	return ""
}

// Validate reports the first mistake in a definition. It does no I/O.
func (d Definition) Validate() error {
	p, err := compile("", d, netguard.Rule{})
	if err == nil {
		p.close()
	}
	return err
}

func (d Definition) check(name string) error {
	if err := broker.CheckName("topic", d.Input); err != nil {
		return supervise.Invalid("input", "%v", err)
	}
	if err := broker.CheckName("topic", d.Output); err != nil {
		return supervise.Invalid("output", "%v", err)
	}
	switch {
	case len(name) > maxNameBytes:
		return supervise.Invalid("name", "it is %d bytes long; the limit is %d", len(name), maxNameBytes)
	case d.Output == d.Input:
		return supervise.Invalid("output", "it is the input, so every event would come straight back; name another topic")
	case d.Start != "" && d.Start != startEarliest && d.Start != startLatest:
		return supervise.Invalid("start", "it is %q; use earliest or latest", d.Start)
	case len(d.Joins) > maxJoins:
		return supervise.Invalid("joins", "there are %d; the limit is %d", len(d.Joins), maxJoins)
	}
	return nil
}

func (p *plan) add(path string, j Join, rule netguard.Rule) error {
	if err := cmp.Or(checkIdentifier(path, j.Name), j.check(path)); err != nil {
		return err
	}
	if slices.ContainsFunc(p.joins, func(earlier join) bool { return earlier.Name == j.Name }) {
		return supervise.Invalid(path+".name", "an earlier join is named %q too", j.Name)
	}
	key, err := filter.CompileValue(j.Key)
	if err != nil {
		return supervise.Invalid(path+".key", "%w", err)
	}
	remote, err := j.openRemote(path, rule)
	if err != nil {
		return err
	}
	p.joins = append(p.joins, join{Join: j, key: key, remote: remote})
	if remote != nil {
		p.patience += remote.Patience()
	}
	if j.Table != "" && !slices.Contains(p.tables, j.Table) {
		p.tables = append(p.tables, j.Table)
	}
	return nil
}

func (j Join) check(path string) error {
	sources := 0
	for _, named := range []bool{j.Table != "", j.Topic != "", j.SQL != nil, j.HTTP != nil} {
		if named {
			sources++
		}
	}
	schema, table, _ := strings.Cut(j.Table, ".")
	topicErr := broker.CheckName("topic", j.Topic)
	switch {
	case sources != 1:
		return supervise.Invalid(path, "give exactly one of table, topic, sql and http")
	case j.Key == "":
		return supervise.Invalid(path+".key", "it is empty; give an expression such as value.after.account_id")
	case j.Table != "" && (schema == "" || table == "" || broker.CheckLabel("table", j.Table) != nil):
		return supervise.Invalid(path+".table", "it is %.80q; write schema.table without quotes, as in public.accounts", j.Table)
	case j.Topic != "" && topicErr != nil:
		return supervise.Invalid(path+".topic", "%v", topicErr)
	case !slices.Contains([]Missing{"", MissingNull, MissingDeadLetter, MissingDrop}, j.Missing):
		return supervise.Invalid(path+".missing", `it is %.40q; use "null", dead_letter or drop`, j.Missing)
	case j.SQL == nil && j.HTTP == nil && (j.Timeout != 0 || j.Retries != nil):
		return supervise.Invalid(path, "timeout and retries apply only to sql and http")
	case j.Timeout < 0 || time.Duration(j.Timeout) > maxTimeout:
		return supervise.Invalid(path+".timeout", "it is %s; it can be up to 1m", time.Duration(j.Timeout))
	case j.Retries != nil && (*j.Retries < 0 || *j.Retries > maxRetries):
		return supervise.Invalid(path+".retries", "it is %d; it must be from 0 to %d", *j.Retries, maxRetries)
	}
	return nil
}

func checkIdentifier(path, name string) error {
	if isIdentifier(name) {
		return nil
	}
	return supervise.Invalid(path+".name", "it is %.40q; use letters, digits and '_', and begin with a letter", name)
}

func isIdentifier(name string) bool {
	for i, r := range name {
		if isLetter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'; !isLetter && (i == 0 || r != '_' && (r < '0' || r > '9')) {
			return false
		}
	}
	return name != ""
}

func (j Join) openRemote(path string, rule netguard.Rule) (remote *lookup.Remote, err error) {
	policy := lookup.Policy{Timeout: cmp.Or(time.Duration(j.Timeout), defaultTimeout), Retries: defaultRetries}
	if j.Retries != nil {
		policy.Retries = *j.Retries
	}
	switch {
	case j.SQL != nil:
		path += ".sql"
		remote, err = lookup.SQL(j.SQL.Postgres, j.SQL.Query, policy)
	case j.HTTP != nil:
		path += ".http"
		remote, err = lookup.HTTP(j.HTTP.URL, j.HTTP.Headers, rule, policy)
	}
	if mistake, is := errors.AsType[*supervise.FieldError](err); is {
		return nil, supervise.Invalid(path+"."+mistake.Path, "%w", mistake.Err)
	}
	return remote, err
}

func (p *plan) close() {
	for _, j := range p.joins {
		if j.remote != nil {
			j.remote.Close()
		}
	}
}
