//go:build cifiles

package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"regexp"
	"strings"
)

type object = map[string]any

var (
	expression = regexp.MustCompile(`(?s)\$\{\{(.*?)}}`)
	// Go's parser reads an expression of Actions, once its strings and its names with a hyphen are spelled as Go's.
	asGo = strings.NewReplacer("'", `"`, "\n", " ", "-", "_")
)

// expand fills in the expressions of a workflow's text. It knows only what the examples use, and panics on the rest.
func expand(text string, contexts object) string {
	return expression.ReplaceAllStringFunc(text, func(found string) string {
		if value := evaluate(found, contexts); value != nil {
			return fmt.Sprint(value)
		}
		return ""
	})
}

func evaluate(text string, contexts object) any {
	node, err := parser.ParseExpr(asGo.Replace(expression.ReplaceAllString(text, "$1")))
	if err != nil {
		panic(err)
	}
	return valueOf(node, contexts)
}

func truthy(value any) bool { return value != nil && value != false && value != "" }

func valueOf(node ast.Expr, contexts object) any {
	switch n := node.(type) {
	case *ast.BasicLit:
		return strings.Trim(n.Value, `"`)
	case *ast.Ident:
		return contexts[n.Name]
	case *ast.ParenExpr:
		return valueOf(n.X, contexts)
	case *ast.SelectorExpr:
		parent, _ := valueOf(n.X, contexts).(object)
		return parent[n.Sel.Name]
	case *ast.UnaryExpr:
		if n.Op == token.NOT {
			return !truthy(valueOf(n.X, contexts))
		}
	case *ast.CallExpr:
		if fmt.Sprint(n.Fun) == "startsWith" {
			text, _ := valueOf(n.Args[0], contexts).(string)
			return strings.HasPrefix(text, fmt.Sprint(valueOf(n.Args[1], contexts)))
		}
	case *ast.BinaryExpr:
		switch left, right := valueOf(n.X, contexts), valueOf(n.Y, contexts); {
		case n.Op == token.EQL:
			return left == right
		case n.Op == token.LAND && truthy(left), n.Op == token.LOR && !truthy(left):
			return right
		case n.Op == token.LAND, n.Op == token.LOR:
			return left
		}
	}
	panic(fmt.Sprintf("the tests cannot evaluate %#v", node))
}
