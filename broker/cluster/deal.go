package cluster

import (
	"cmp"
	"slices"
)

// gateway is one run of a Weir process.
type gateway struct {
	ID  string `json:"id"`
	URL string `json:"url"`
}

// bid is what a gateway says when it joins the group.
type bid struct {
	Gateway gateway `json:"gateway"`
	// Shards were dealt to it in Generation.
	Shards     []int `json:"shards"`
	Generation int32 `json:"generation"`
}

// deal returns the id of each shard's gateway. The shares differ by at most
// one, and as few shards move as that allows.
func deal(shards int, bids []bid) []string {
	slices.SortFunc(bids, func(a, b bid) int {
		return cmp.Or(cmp.Compare(b.Generation, a.Generation), cmp.Compare(len(b.Shards), len(a.Shards)), cmp.Compare(a.Gateway.ID, b.Gateway.ID))
	})
	dealt, room := make([]string, shards), make([]int, len(bids))
	for i, b := range bids {
		if room[i] = shards / len(bids); i < shards%len(bids) {
			room[i]++
		}
		for _, shard := range b.Shards {
			if shard >= 0 && shard < shards && dealt[shard] == "" && room[i] > 0 {
				dealt[shard] = b.Gateway.ID
				room[i]--
			}
		}
	}
	i := 0
	for shard := range dealt {
		if dealt[shard] == "" {
			for room[i] == 0 {
				i++
			}
			dealt[shard] = bids[i].Gateway.ID
			room[i]--
		}
	}
	return dealt
}
