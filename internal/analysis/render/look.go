package render

// Look returns what gpuwrap's other pages share with a report's: its style, and the script that sorts a table.
func Look() (style, script string) { return pageStyle, pageScript }
