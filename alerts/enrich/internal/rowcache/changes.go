package rowcache

// Changes is a set of edits to tables, in memory. The zero value is empty.
type Changes struct {
	// Tables must not be modified directly.
	Tables      map[string]*TableChanges
	rows, bytes int
}

// TableChanges are the edits to one table.
type TableChanges struct {
	// Cleared says that the table is emptied before Rows apply.
	Cleared bool
	// Rows holds nil for a deletion.
	Rows map[string][]byte
}

func (c *Changes) table(name string) *TableChanges {
	if c.Tables == nil {
		c.Tables = map[string]*TableChanges{}
	}
	if c.Tables[name] == nil {
		c.Tables[name] = &TableChanges{Rows: map[string][]byte{}}
	}
	return c.Tables[name]
}

// Put sets a row, which it keeps, or deletes one for nil.
func (c *Changes) Put(table, key string, row []byte) {
	c.table(table).Rows[key] = row
	c.rows++
	c.bytes += len(key) + len(row)
}

// Clear empties a table.
func (c *Changes) Clear(table string) {
	*c.table(table) = TableChanges{Cleared: true, Rows: map[string][]byte{}}
}

// Get returns a row, or nil for none, if the edits decide that.
func (c *Changes) Get(table, key string) (row []byte, decided bool) {
	t := c.Tables[table]
	if t == nil {
		return nil, false
	}
	row, decided = t.Rows[key]
	return row, decided || t.Cleared
}

// Bytes is the size of all that has been put.
func (c *Changes) Bytes() int { return c.bytes }

func (c *Changes) add(later *Changes) {
	for table, t := range later.Tables {
		if t.Cleared {
			c.Clear(table)
		}
		for key, row := range t.Rows {
			c.Put(table, key, row)
		}
	}
}
