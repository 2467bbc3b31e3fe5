// Command style checks the rule "one statement to a line" in the Go files below the
// directories that it is given. No linter has that rule.
package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

func main() {
	count := 0
	for _, root := range os.Args[1:] {
		err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != ".go" {
				return err
			}
			faults, err := check(path, nil)
			for _, fault := range faults {
				fmt.Println(fault)
			}
			count += len(faults)
			return err
		})
		if err != nil {
			fmt.Fprintln(os.Stderr, "style:", err)
			os.Exit(2)
		}
	}
	if count > 0 {
		os.Exit(1)
	}
}

// check reads the file itself if source is nil.
func check(path string, source any) (faults []string, err error) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, source, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	for node := range ast.Preorder(file) {
		if fault := faultOf(node, files); fault != "" {
			faults = append(faults, fmt.Sprintf("%s:%d: %s", path, files.Position(node.Pos()).Line, fault))
		}
	}
	return faults, nil
}

func faultOf(node ast.Node, files *token.FileSet) string {
	switch node := node.(type) {
	case *ast.IfStmt:
		if hidesStatement(node.Init, node.Cond) {
			return "a statement is hidden in an if"
		}
	case *ast.SwitchStmt:
		if hidesStatement(node.Init, node.Body) && hidesStatement(node.Init, node.Tag) {
			return "a statement is hidden in a switch"
		}
	case *ast.AssignStmt:
		if len(node.Rhs) > 1 && !isSwap(node) {
			return "several assignments are made as one"
		}
	case *ast.BlockStmt:
		for i := 1; i < len(node.List); i++ {
			if files.Position(node.List[i-1].End()).Line == files.Position(node.List[i].Pos()).Line {
				return "several statements share a line"
			}
		}
	}
	return ""
}

// hidesStatement allows a header only to declare what the condition then looks at.
func hidesStatement(header ast.Stmt, condition ast.Node) bool {
	if header == nil {
		return false
	}
	declaration, isAssignment := header.(*ast.AssignStmt)
	if !isAssignment || declaration.Tok != token.DEFINE || condition == nil {
		return true
	}
	declared := texts(declaration.Lhs)
	for node := range ast.Preorder(condition) {
		if name, isName := node.(*ast.Ident); isName && slices.Contains(declared, name.Name) {
			return false
		}
	}
	return true
}

func isSwap(assignment *ast.AssignStmt) bool {
	right := texts(assignment.Rhs)
	slices.Reverse(right)
	return assignment.Tok == token.ASSIGN && slices.Equal(texts(assignment.Lhs), right)
}

func texts(expressions []ast.Expr) (all []string) {
	for _, expression := range expressions {
		all = append(all, types.ExprString(expression))
	}
	return all
}
