// Package browser tests the web console in real Chromium, against the real binary.
// It is a module of its own, which keeps chromedp out of the product's go.mod.
//
// Chromium is found on PATH, or in WEIR_TEST_CHROMIUM.
package browser
