import { HighlightStyle, StreamLanguage, syntaxHighlighting } from "@codemirror/language";
import { tags } from "@lezer/highlight";

const words = (list: string) => new RegExp(`^(?:${list.replaceAll(" ", "|")})(?![\\w.=:-])`, "i");

const OPENS_SQL = words("select with values show describe explain");
const SQL = words(
  "select from where group order by having limit offset join left right full cross inner on " +
    "using union all intersect except distinct as and or not in is null like between case when " +
    "then else end with values over partition asc desc interval show describe explain",
);
const SEARCH = words("and or not in by as over");

interface State {
  isSql?: boolean;
  afterPipe: boolean;
}

/** Colours only. The server decides what a text means. */
const language = StreamLanguage.define<State>({
  startState: () => ({ afterPipe: false }),
  token(stream, state) {
    if (stream.eatSpace()) return null;
    state.isSql ??= Boolean(stream.match(OPENS_SQL, false));
    const wasAfterPipe = state.afterPipe;
    state.afterPipe = !state.isSql && Boolean(stream.match(/^\|(?!\|)/));
    if (state.afterPipe) return "operator";
    if (wasAfterPipe && stream.match(/^\w+/)) return "keyword";
    if (stream.match(state.isSql ? /^--.*/ : /^\/\/.*/)) return "comment";
    if (stream.match(state.isSql ? /^"[^"]*"?/ : /^`[^`]*`?/)) return "propertyName";
    if (stream.match(/^(?:"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?)/)) return "string";
    if (stream.match(state.isSql ? SQL : SEARCH)) return "keyword";
    if (stream.match(/^[\w$]+(?=\()/)) return "macroName";
    if (stream.match(/^[\w@.]+(?=[=:<>]|!=)/)) return "propertyName";
    if (stream.match(/^-?\d[\d.]*[a-z]{0,2}\b/)) return "number";
    stream.match(/^[\w@.:/-]+/) || stream.next();
    return null;
  },
});

const colours = HighlightStyle.define([
  { tag: [tags.keyword, tags.operator], class: "keyword" },
  { tag: [tags.string, tags.number], class: "literal" },
  { tag: [tags.propertyName, tags.macroName], class: "name" },
  { tag: tags.comment, class: "faint" },
]);

export const colouring = [language, syntaxHighlighting(colours)];
