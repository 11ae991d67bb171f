import { render } from "preact";
import "uplot/dist/uPlot.min.css";
import "./frame.css";
import "./results.css";
import { takeTokenFromLink } from "./api";
import { App } from "./app";

takeTokenFromLink();
render(<App />, document.body);
