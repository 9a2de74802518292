package explain

import (
	"slices"

	"github.com/rattan-dev/rattan/internal/haproxywords"
	"github.com/rattan-dev/rattan/services/renderer/internal/routes"
)

// meets evaluates the condition of a template's route, as routes.Parse spells it.
func (r *request) meets(condition string) truth {
	words, fault := haproxywords.Split(condition)
	switch {
	case fault != nil || len(condition) > routes.MaxCondition:
		return maybe
	case len(words) == 0:
		return yes
	case words[0].Text == "unless":
		return yes - (&terms{r, words[1:]}).either()
	case slices.ContainsFunc(words, func(word haproxywords.Word) bool { return word.Text == "}" }):
		return (&terms{r, words}).either()
	}
	return r.matchesWords(words)
}

// terms is what is left of a condition.
type terms struct {
	*request
	words []haproxywords.Word
}

// either reads up to the end, or to a closing parenthesis. Terms side by side bind closer than "||".
func (t *terms) either() truth {
	some, all, negated := no, yes, false
	for len(t.words) > 0 {
		word := t.words[0].Text
		for t.words = t.words[1:]; word != "" && word[0] == '!'; word = word[1:] {
			negated = !negated
		}
		term := maybe
		switch word {
		case "":
			continue
		case ")":
			return max(some, all)
		case "||", "or":
			some, all = max(some, all), yes
			continue
		case "(":
			term = t.either()
		case "{":
			end := slices.IndexFunc(t.words, func(word haproxywords.Word) bool { return word.Text == "}" })
			if end < 0 {
				return maybe
			}
			term, t.words = t.matchesWords(t.words[:end]), t.words[end+1:]
		}
		if negated {
			term = yes - term
		}
		all, negated = min(all, term), false
	}
	return max(some, all)
}
