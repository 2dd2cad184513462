package config

// nearest returns the known name that is the fewest edits from name, if it is
// near enough for name to be a slip.
func nearest(name string, known []string) (best string, ok bool) {
	fewest := max(2, len(name)/3) + 1
	for _, candidate := range known {
		if edits := editDistance(name, candidate); edits < fewest {
			best, fewest, ok = candidate, edits, true
		}
	}
	return best, ok
}

// editDistance is the Levenshtein distance, in bytes.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			substitute := diagonal
			if a[i] != b[j] {
				substitute++
			}
			diagonal = row[j+1]
			row[j+1] = min(substitute, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
