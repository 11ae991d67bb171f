import {
  acceptCompletion,
  autocompletion,
  type CompletionContext,
  closeCompletion,
} from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap, insertNewline } from "@codemirror/commands";
import { setDiagnostics } from "@codemirror/lint";
import { EditorView, keymap, placeholder } from "@codemirror/view";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { get, type Refusal } from "./api";
import { colouring } from "./language";

const NONCE = document.currentScript?.nonce ?? "";
const EXAMPLE = "timeout status>=500 | top 5 host, or SELECT … WHERE $__timeFilter";

interface Props {
  text: string;
  table: string;
  mistake?: Refusal["about"];
  onRun: (text: string) => void;
}

interface Suggested {
  start: number;
  suggestions: { text: string; kind: string; detail: string }[];
}

/** The server counts characters, where JavaScript counts halves of some. */
const unitsIn = (text: string, characters: number) =>
  Array.from(text).slice(0, characters).join("").length;

async function suggest(context: CompletionContext, table: string) {
  if (!context.explicit && !context.matchBefore(/[\w.@`]$|source=$|\|\s*$/)) return null;
  const text = context.state.doc.toString();
  const asked = { text, cursor: Array.from(text.slice(0, context.pos)).length, table };
  const found = await get<Suggested>("suggest", asked).catch(() => null);
  const options = found?.suggestions.map(({ text, kind, detail }) => ({
    label: text,
    detail: kind === "field" ? detail : kind,
    info: kind === "function" && detail ? detail : undefined,
  }));
  return found && options ? { from: unitsIn(text, found.start), options, filter: false } : null;
}

export function Editor(props: Props) {
  const [host, view, latest] = [
    useRef<HTMLDivElement>(null),
    useRef<EditorView>(null),
    useRef(props),
  ];
  latest.current = props;

  const run = () => {
    if (view.current) {
      closeCompletion(view.current);
      latest.current.onRun(view.current.state.doc.toString());
    }
    return true;
  };

  useLayoutEffect(() => {
    const editor = new EditorView({
      parent: host.current ?? undefined,
      extensions: [
        EditorView.cspNonce.of(NONCE),
        EditorView.lineWrapping,
        EditorView.contentAttributes.of({ "aria-label": "Query" }),
        placeholder(EXAMPLE),
        colouring,
        history(),
        // Nothing is chosen until an arrow is pressed, so that Enter searches for what was typed.
        autocompletion({
          override: [(context) => suggest(context, latest.current.table)],
          selectOnOpen: false,
          icons: false,
        }),
        keymap.of([
          { key: "Enter", run, shift: insertNewline },
          { key: "Tab", run: acceptCompletion },
          ...defaultKeymap,
          ...historyKeymap,
        ]),
      ],
    });
    view.current = editor;
    editor.focus();
    return () => editor.destroy();
  }, []);

  useEffect(() => {
    const editor = view.current;
    if (editor && editor.state.doc.toString() !== props.text) {
      const changes = { from: 0, to: editor.state.doc.length, insert: props.text };
      editor.dispatch({ changes, selection: { anchor: editor.state.toText(props.text).length } });
    }
  }, [props.text, view]);

  useEffect(() => {
    const [editor, { line, column, reason } = { reason: "" }] = [view.current, props.mistake];
    if (!editor) return;
    const marks = [];
    if (line && column && line <= editor.state.doc.lines) {
      const { from, text } = editor.state.doc.line(line);
      const start = Math.min(unitsIn(text, column - 1), Math.max(text.length - 1, 0));
      const length = text.slice(start).match(/^(?:[\w.@-]+|.)?/u)?.[0].length ?? 0;
      const place = { from: from + start, to: from + start + length };
      marks.push({ ...place, severity: "error" as const, message: reason });
    }
    editor.dispatch(setDiagnostics(editor.state, marks));
  }, [props.mistake, view]);

  return (
    <div class="query">
      <div class="editor" ref={host} />
      <button type="button" class="primary" onClick={run}>
        Search
      </button>
    </div>
  );
}
