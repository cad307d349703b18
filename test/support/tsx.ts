/** Node's flags for a TypeScript program. LangGraph's many files load far faster before tsx's hooks are in place. */
export const TSX = ["--import=@langchain/langgraph", "--import=tsx"];
